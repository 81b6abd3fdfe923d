"""An export's metadata, and the `Model` that uses it to call the export."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import marl
from marl.batch import EXTRA
from marl.errors import InputError
from marl.exports import own_actor
from marl.exports.portable import portable
from marl.files import check_format
from marl_envs.spec import Arrays, Layout, allocate

if TYPE_CHECKING:
    from marl.config.common import Config
    from marl.networks.agent import AgentNetwork, Function

FORMAT = "marl-run policy"
FORMAT_VERSION = 3
_ACTORS_BEFORE_3 = {
    "Sampling": "ppo ippo mappo happo coma a2c maa2c impala a3c bc unreal",
    "Decoding": "mat",
    "Noisy": "maddpg matd3 facmac ddpg td3",
    "Stochastic": "masac hasac sac",
    "TreeSearch": "muzero",
}
Description = dict[str, Any]
STEP = "step"  # where this is an export's only function, its signature stands at the top of the description
# Of the env's keys, those that say how the policy sees an env and is scored in it.
_FOR_ACTING = {
    *("team", "resize", "greyscale", "frame_stack", "images"),
    *("team_reward", "max_episode_steps", "isolate_envs", "limits"),
}


def describe(config: Config, network: AgentNetwork) -> Description:
    """Build an export's metadata: what acting needs, and nothing of how or where it was trained."""
    # A program that only loads an export need not have these.
    from marl.agents.building import build_actor
    from marl.algorithms import method_of

    held = {name: _signature(function, network) for name, function in network.functions().items()}
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"marl-run {marl.__version__}",
        "about": network.about,
        "agents": list(network.spec.agents),
        **(held[STEP] if list(held) == [STEP] else {"functions": held}),
        **portable(network.facts()),
        "observation_bounds": network.spec.native.get("observation_bounds", []),
        **own_actor.described(build_actor(config, network.spec, method_of(config).actor), config.actor_args),
        **({"corrects": portable(config.baseline)} if network.spec.advised else {}),
        "settings": _settings(config),
        "sample_epsilon": config.epsilon.at(config.steps, config.steps),
        "env_spec": network.spec.to_json(),
    }


def _settings(config: Config) -> dict[str, Any]:
    """Pick the settings that acting needs. The env is named only where a registered id says all about it."""
    # A program that only loads an export need not have these.
    from marl.config.keys import TaskSettings
    from marl.config.objects import is_private
    from marl_envs.loading.resolve import is_user_code

    left_out = TaskSettings.model_fields.keys() - _FOR_ACTING
    settings = {key: value for key, value in config.for_export().items() if key not in left_out}
    settings["algo"] = portable(config.algo)
    env = config.eval_env or config.env
    arguments = config.env_args if config.eval_env_args is None else config.eval_env_args
    if (
        env
        and not (
            is_user_code(env)
            or is_private(env)
            or arguments
            or config.tasks
            or config.wrappers
            or config.eval_wrappers
        )
        and config.opponents == "random"
        and not (config.partners or config.eval_partners or config.eval_opponents)
    ):
        settings["env"] = env
    return settings


def signatures(description: Description) -> dict[str, Any]:
    """Return the `inputs` and `outputs` of each function that an export holds."""
    return dict(description.get("functions", {STEP: description}))


def layout_of(entries: dict[str, Any]) -> Layout:
    """Turn a signature's entries into a layout: the shapes after the first axis, with 0 for any size."""
    return {
        key: (tuple(size or 0 for size in entry["shape"][1:]), np.dtype(entry["dtype"]))
        for key, entry in entries.items()
    }


def parse(text: str | bytes, path: Path) -> Description:
    try:
        description = dict(json.loads(text))
        version = int(description["format_version"])
    except (ValueError, KeyError, TypeError):
        raise Damaged(path, "its description cannot be read") from None
    check_format(path, version, FORMAT_VERSION)
    return {"actor": _actor_before_3(description)} | description


def _actor_before_3(description: Description) -> str:
    """Name the actor of an export from before format 3, which gave only its algorithm.

    This is not in `store.migrate`, which needs libraries that a program serving ONNX does not have.
    """
    algo = description.get("settings", {}).get("algo")
    return next(
        (actor for actor, algos in _ACTORS_BEFORE_3.items() if algo in algos.split()), "EpsilonGreedy"
    )


class Damaged(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        self.cause = str(cause).strip().partition("\n")[0][:300]
        super().__init__(
            f"{path} is damaged, or is not an export of marl-run's ({self.cause}). Export the run again."
        )


class ExportedModel:
    """An export as an actor's `Model`. `run` calls the function of a given name."""

    def __init__(self, description: Description, run: Callable[[str, Arrays], Arrays]) -> None:
        self.description = description
        self._run = run
        self.layouts = {name: layout_of(entry["inputs"]) for name, entry in signatures(description).items()}

    def call(self, function: str, inputs: Arrays) -> Arrays:
        return self._run(
            function, {k: np.asarray(inputs[k], kind) for k, (_, kind) in self.layouts[function].items()}
        )

    def facts(self) -> dict[str, Any]:
        return self.description

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> ExportedModel:
        """Return this model, whose graph already takes every size that its `tied_by` allows."""
        return self


def _signature(function: Function, network: AgentNetwork) -> dict[str, Any]:
    import tensorflow as tf

    meanings = network.meanings | {EXTRA: "An array that the actor keeps. See `actor_draws` or `actor_code`."}

    def entries(arrays: Arrays) -> dict[str, Any]:
        return {
            key: {
                "shape": list(function.shape(key, array.shape[1:])),
                "dtype": array.dtype.name,
                "meaning": meanings.get(EXTRA if key.startswith(EXTRA) else key.rstrip("0123456789"), ""),
            }
            for key, array in arrays.items()
        }

    inputs = allocate(function.inputs, 1)
    network.make_valid(inputs, np.random.default_rng(0))
    outputs = function.call(tf.nest.map_structure(tf.constant, inputs))
    return {"inputs": entries(inputs), "outputs": entries({key: x.numpy() for key, x in outputs.items()})}
