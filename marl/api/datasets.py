"""Write a user's own logs as a dataset."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from marl import batch as batches
from marl.api.agent_io import rewards_of
from marl.api.runs import named
from marl.buffers.episode_file import episode_file
from marl.errors import EnvError, InputError
from marl.evaluation.tasks import env_config, task_settings
from marl.files import new_path
from marl_envs import TeamSpec
from marl_envs.codec.translator import Codec
from marl_envs.loading.names import nearest
from marl_envs.spec import Arrays, Layout, allocate
from marl_envs.team import open_env

_KEYS = ("observations", "actions", "rewards", "terminated", "infos", "states")


def write_dataset(path: str | Path, episodes: Iterable[Mapping[str, Any]], env: Any, **settings: Any) -> Path:
    """Store episodes that are in an env's own observations and actions, for the key `dataset`.

    Args:
        path: A new HDF5 file.
        episodes: Each is a dict. `actions` and `rewards` are lists with an entry for each step, and
            `observations` has one more, the last. `terminated` says that the task ended, and was not just
            cut off. `infos` are needed where they hold masks, and `states` are optional; both go with
            `observations`.
        env: A name or a factory. It is opened for its spaces.
        settings: The env's keys, such as `env_args` and `team_reward`.
    """
    task, episodes = task_settings({}, named(settings | {"env": env})), list(episodes)
    if not episodes or not all(isinstance(episode, Mapping) for episode in episodes):
        raise InputError("episodes must be a list of dicts, each with observations, actions and rewards.")
    out = new_path(path, "The dataset")
    with open_env(env_config(task), 1) as opened:
        spec = opened.spec
    if "states" not in episodes[0]:
        spec = replace(spec, state_size=0, state_images=())
    with episode_file(out, spec, task.team_reward, len(episodes), 1) as file:
        for row, episode in enumerate(episodes):
            _check_lengths(episode, row, needs_states=spec.state_source == "env")
            arrays = _encoded(episode, row, spec, file.layout, task.team_reward)
            file.write(row, 0, {key: array[None] for key, array in arrays.items()})
    return out


def _check_lengths(episode: Mapping[str, Any], row: int, needs_states: bool) -> None:
    for key in episode.keys() - {*_KEYS, "truncated"}:
        raise InputError(f"Episode {row} has '{key}'.{nearest(key, _KEYS)} Its keys are: {', '.join(_KEYS)}.")
    for key in {*_KEYS[:3], *["states"] * needs_states} - episode.keys():
        raise InputError(f"Episode {row} lacks '{key}'.")
    steps = len(episode["actions"])
    for key in episode.keys() & {"rewards", "observations", "infos", "states"}:
        needed = steps + (key != "rewards")
        if len(episode[key]) != needed or not steps:
            raise InputError(
                f"Episode {row} has {steps} actions and {len(episode[key])} {key}. It needs at least one "
                "action, a reward for each, and one observation more: the one after the last action."
            )


def _encoded(episode: Mapping[str, Any], row: int, spec: TeamSpec, layout: Layout, rule: str) -> Arrays:
    steps, codec = len(episode["actions"]), Codec(spec)
    arrays = allocate(layout | batches.step_layout(spec, own_reward=True), steps + 1)
    for t in range(steps + 1):
        try:
            step = _step(episode, t, codec, rule)
        except (EnvError, InputError, ValueError, TypeError, LookupError) as error:
            raise InputError(f"Episode {row}, step {t}, does not fit the env: {error}") from None
        for key, value in step.items():
            arrays[key][t] = value
    for key in spec.action_layout():
        idle = -1 if key == "actions" else 0
        arrays[f"last_{key}"][:] = idle
        arrays[f"last_{key}"][1:] = np.where(arrays["acting"][:-1, :, None], arrays[key][:-1], idle)
    arrays["last_reward"][1:], arrays["mask"][:] = arrays["reward"][:-1], True
    arrays["terminated" if np.any(episode.get("terminated", False)) else "truncated"][steps - 1] = True
    return {key: arrays[key][: steps + batches.is_observed(key)] for key in layout}


def _step(episode: Mapping[str, Any], t: int, codec: Codec, rule: str) -> dict[str, Any]:
    step: dict[str, Any] = codec.encode(
        episode["observations"][t], episode["infos"][t] if "infos" in episode else None
    )
    if codec.spec.state_source == "env":
        blank = codec.blank(1)
        codec.write_state(blank, 0, episode["states"][t])
        step |= {key: array[0] for key, array in batches.select(blank, "state").items()}
    if t < len(episode["actions"]):
        actions = episode["actions"][t]
        if isinstance(actions, Mapping) and codec.spec.native.get("form") != "single":
            for key in np.compress(step["acting"], np.array(codec.keys, object)):
                if actions.get(key) is None:
                    raise InputError(f"agent '{key}' has an observation, and no action.")
        step |= codec.encode_actions(actions)
        step["reward"], step["own_reward"] = rewards_of(
            episode["rewards"][t], codec.keys, step["alive"], rule
        )
    for key in step.keys() & {"obs", "state", "controls"}:
        if not np.isfinite(step[key]).all():
            raise InputError(
                f"'{key}' holds NaN or an infinite value. Fill the gap, or split the episode there."
            )
    return step
