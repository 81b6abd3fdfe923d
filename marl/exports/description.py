"""What an export says about itself, and the model that an agent can call on that basis."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import marl
from marl.algorithms.muzero.config import MuZeroConfig, SearchSettings
from marl.algorithms.muzero.planner import Planner
from marl.config.base import validate
from marl.config.common import Config, TaskSettings
from marl.errors import InputError
from marl.files import check_format
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, Layout, allocate

if TYPE_CHECKING:
    from marl.networks.team import TeamNetwork

FORMAT = "marl-run policy"
FORMAT_VERSION = 1
Description = dict[str, Any]
STEP, INITIAL, RECURRENT = "step", "initial_inference", "recurrent_inference"

# ONNX demands that no two of a file's inputs and outputs share a name.
_RENAMED = {
    STEP: {"memory": "next_memory"},
    INITIAL: {key: f"root_{key}" for key in ("hidden", "logits", "value")},
    RECURRENT: {key: f"next_{key}" for key in ("hidden", "logits", "value")},
}

_MEANINGS = {
    "obs": "The agent's observation: flat, unscaled and padded with zeros. env_spec.parts names its columns.",
    "obs_image": "An image that the agent sees, as [height, width, channels].",
    "legal": "True for each action that is allowed; the branches' masks side by side.",
    "acting": "Whether it is the agent's turn.",
    "last_actions": "The agent's previous action; -1 at the start of an episode, or if it did not act.",
    "last_controls": "The agent's previous controls; 0 at the start of an episode.",
    "last_reward": "The team's previous reward; 0 at the start of an episode.",
    "agent": "The agent's index in `agents`.",
    "memory": "Zeros at the start of an episode, and then the agent's last `next_memory`.",
    "scores": "Q-values; or a policy's logits, then its means, then its log standard deviations. Not masked.",
    "actions": "The best legal choice in each discrete branch, counted from 0.",
    "controls": "The likeliest continuous action. Clip it to [-1, 1] and map that onto the env's bounds.",
    "next_memory": "The `memory` of the agent's next step.",
}
_SEARCH_MEANINGS = {
    "obs": "Each agent's observation: flat, unscaled and padded with zeros; zeros if it is dead or waiting.",
    "obs_image": "An image that each agent sees, as [agents, height, width, channels].",
    "alive": "Whether each agent is in the episode.",
    "acting": "Whether it is each agent's turn.",
    "hidden": "A state of the model: a `root_hidden` or a `next_hidden`.",
    "action": "The joint action: all agents' choices as one number, in which the last counts fastest.",
    "reward": "The team's reward for that action, as the learner saw it.",
    "root_hidden": "The model's state for these observations.",
    "root_logits": "The prior over joint actions in that state. Not masked.",
    "root_value": "The team's discounted return from that state.",
    "next_hidden": "The model's state after the action.",
    "next_logits": "The prior over joint actions in that state.",
    "next_value": "The team's discounted return from that state.",
}


def functions(network: TeamNetwork) -> dict[str, Layout]:
    """The inputs of each method of the network that an export holds."""
    if hasattr(network, RECURRENT):
        return {INITIAL: network.input_layout, RECURRENT: network.recurrent_layout}
    return {STEP: network.input_layout}


def acting_function(network: TeamNetwork) -> Callable[..., dict[str, Any]]:
    """Takes inputs as keywords, and runs each of the network's `functions` whose inputs are among them."""

    def act(**rows: Any) -> dict[str, Any]:
        return {
            _RENAMED[name].get(key, key): x
            for name, layout in functions(network).items()
            if layout.keys() <= rows.keys()
            for key, x in getattr(network, name)({key: rows[key] for key in layout}).items()
        }

    return act


def describe(config: Config, network: TeamNetwork) -> Description:
    """`settings` holds what it takes to evaluate the policy, and nothing of how it was trained."""
    settings = config.model_dump(include={"algo", *TaskSettings.model_fields})
    if isinstance(config, MuZeroConfig):
        about = "Each row is one team, or one node of a search. Any number of rows may go in one call."
        signatures = {
            name: _signature(network, layout, _SEARCH_MEANINGS) for name, layout in functions(network).items()
        }
        own = {"functions": signatures, "always_present": network.always_present()}
        settings |= config.model_dump(include={"search", "gamma"})
        settings["exploration"] = config.exploration.last(config.steps).model_dump(exclude_unset=True)
    else:
        about = "Each row is one agent at one step. Any number of rows, of any agents, may go in one call."
        own = _signature(network, network.input_layout, _MEANINGS)
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"marl-run {marl.__version__}",
        "about": about,
        "agents": list(network.spec.agents),
        **own,
        "settings": settings,
        "sample_epsilon": config.epsilon.at(config.steps, config.steps),
        "env_spec": network.spec.to_json(),
    }


def signatures(description: Description) -> dict[str, Any]:
    """The `inputs` and `outputs` of each function that an export holds."""
    return dict(description.get("functions", {STEP: description}))


def layout_of(entries: dict[str, Any]) -> Layout:
    return {key: (tuple(entry["shape"][1:]), np.dtype(entry["dtype"])) for key, entry in entries.items()}


def parse(text: str | bytes, path: Path) -> Description:
    try:
        description = dict(json.loads(text))
        version = int(description["format_version"])
    except (ValueError, KeyError, TypeError):
        raise Damaged(path, "its description cannot be read") from None
    check_format(path, version, FORMAT_VERSION)
    return description


class Damaged(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        self.cause = str(cause).strip().partition("\n")[0][:300]
        super().__init__(
            f"{path} is damaged, or is not an export of marl-run's ({self.cause}). Export the run again."
        )


class ExportedModel:
    """An export as an agent's model. `run` calls the function of a given name."""

    def __init__(self, description: Description, run: Callable[[str, Arrays], Arrays]) -> None:
        self.description, self._run = description, run
        self._layouts = {name: layout_of(entry["inputs"]) for name, entry in signatures(description).items()}
        self._first = INITIAL if INITIAL in self._layouts else STEP
        self.input_layout = self._layouts[self._first]
        self.planner: Planner | None = None
        if RECURRENT in self._layouts:
            settings, present = description["settings"], list(description["always_present"])
            self.planner = Planner(
                TeamSpec.from_json(description["env_spec"]),
                validate(SearchSettings, settings["search"], {}, "the search"),
                settings["gamma"],
                lambda rows: self.call(RECURRENT, rows),
                lambda: present,
            )

    def __call__(self, rows: Arrays) -> Arrays:
        return self.call(self._first, rows)

    def call(self, name: str, rows: Arrays) -> Arrays:
        """What the network's method of that name gives."""
        inputs = {key: np.asarray(rows[key], kind) for key, (_, kind) in self._layouts[name].items()}
        own_names = {exported: key for key, exported in _RENAMED[name].items()}
        return {own_names.get(key, key): array for key, array in self._run(name, inputs).items()}


def _signature(network: TeamNetwork, layout: Layout, meanings: dict[str, str]) -> dict[str, Any]:
    inputs = allocate(layout, 1)
    outputs = {key: value.numpy() for key, value in acting_function(network)(**inputs).items()}
    return {"inputs": _entries(inputs, meanings), "outputs": _entries(outputs, meanings)}


def _entries(arrays: Arrays, meanings: dict[str, str]) -> dict[str, Any]:
    return {
        key: {
            "shape": [None, *array.shape[1:]],
            "dtype": array.dtype.name,
            "meaning": meanings.get(key.rstrip("0123456789"), ""),
        }
        for key, array in arrays.items()
    }
