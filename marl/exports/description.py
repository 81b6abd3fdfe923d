"""What an export says about itself, and the model that an agent can call on that basis."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import marl
from marl.config import stored
from marl.config.common import Config
from marl.errors import InputError
from marl.files import check_format
from marl_envs.spec import Arrays, Layout, allocate

if TYPE_CHECKING:
    from marl.networks.base import AgentNetwork, Function

FORMAT = "marl-run policy"
FORMAT_VERSION = 1
Description = dict[str, Any]
STEP = "step"  # where this is an export's only function, its signature stands at the top of the description


def describe(config: Config, network: AgentNetwork) -> Description:
    """`settings` holds what it takes to evaluate the policy, and nothing of how it was trained."""
    held = {name: _signature(function, network.meanings) for name, function in network.functions().items()}
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"marl-run {marl.__version__}",
        "about": network.about,
        "agents": list(network.spec.agents),
        **(held[STEP] if list(held) == [STEP] else {"functions": held}),
        **network.facts(),
        "settings": stored.to_json(config.for_export()),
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
    """An export as an action selector's `Model`. `run` calls the function of a given name."""

    def __init__(self, description: Description, run: Callable[[str, Arrays], Arrays]) -> None:
        self.description, self._run = description, run
        self.layouts = {name: layout_of(entry["inputs"]) for name, entry in signatures(description).items()}

    def call(self, function: str, inputs: Arrays) -> Arrays:
        return self._run(
            function, {k: np.asarray(inputs[k], kind) for k, (_, kind) in self.layouts[function].items()}
        )

    def facts(self) -> dict[str, Any]:
        return self.description


def _signature(function: Function, meanings: dict[str, str]) -> dict[str, Any]:
    inputs = allocate(function.inputs, 1)
    outputs = {key: value.numpy() for key, value in function.call(inputs).items()}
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
