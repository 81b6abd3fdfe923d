"""Tries an env's wrappers before a run relies on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from marl_envs.check.copies import checksum
from marl_envs.check.habits import random_play
from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, InputError
from marl_envs.loading.names import load_object
from marl_envs.team import TeamEnv, launches_a_game, open_env, open_evaluation_env
from marl_envs.wrapper import Wrapper

_STEPS = 50


def check_wrappers(config: EnvConfig) -> None:
    """Play a few random steps, and refuse the first wrapper that fails or keeps episodes from repeating."""
    if not config.wrappers or not _fault(config):
        return
    if _fault(replace(config, wrappers=())):  # which the env's own checks report
        return
    for count, (kind, _) in enumerate(config.wrappers, 1):
        if fault := _fault(replace(config, wrappers=config.wrappers[:count])):
            name = kind.rpartition(":")[2] if isinstance(kind, str) else kind.__name__
            raise InputError(
                fault if fault.startswith("The wrapper") else f"With the wrapper {name}: {fault}"
            )


def changes_rewards(config: EnvConfig) -> bool:
    """Tell whether any wrapper has a `reward` of its own, or changes a reward in a few random steps."""
    kinds: list[Any] = [load_object(x, "wrapper") if isinstance(x, str) else x for x, _ in config.wrappers]
    if any(kind.reward is not Wrapper.reward for kind in kinds):
        return True
    if not config.wrappers:
        return False
    with open_evaluation_env(config, 1) as env:
        steps = (step for _, step in islice(random_play(env), _STEPS) if step)
        return any(not np.allclose(step.reward, step.seen_reward) for step in steps)


def _fault(config: EnvConfig) -> str | None:
    """Play one episode alone, then in another row beside a second, then again. Say what went wrong."""
    with open_env(replace(config, replace_failed=False), 3) as env:
        if launches_a_game(env.spec):  # which is too slow to try
            return None
        try:
            plays = [_play(env, [0], [0]), _play(env, [1, 2], [1, 0]), _play(env, [0], [0])]
        except EnvError as error:
            return str(error)
    if plays[0] == plays[1] == plays[2]:
        return None
    return (
        "One seed and the same actions give different episodes, so a run would neither repeat nor resume.\n"
        "Draw random numbers with self.uniform(rows, ...) or self.normal(rows, ...). Keep state in arrays "
        "[num_envs, ...], set it in begin(), and index it by `rows`. In a reset() of your own, call "
        "super().reset()."
    )


def _play(env: TeamEnv, envs: Sequence[int], seeds: Sequence[int]) -> list[int]:
    """Play random actions, and return the checksums of the steps in the last of `envs`."""
    rows = np.array(envs)
    rngs = {row: np.random.default_rng(seed) for row, seed in zip(envs, seeds, strict=True)}
    observation = env.reset(rows, np.array(seeds))
    checksums: list[int] = []
    while envs[-1] in rows and len(checksums) < _STEPS:
        chosen = [
            random_actions(env.spec, {key: array[[at]] for key, array in observation.items()}, rngs[row])
            for at, row in enumerate(rows.tolist())
        ]
        step = env.step(rows, {key: np.concatenate([own[key] for own in chosen]) for key in chosen[0]})
        last = step.at(np.array([len(rows) - 1]))
        checksums.append(checksum(last.observation, last.reward, last.terminated, last.truncated))
        going = ~(step.terminated | step.truncated)
        rows = rows[going]
        observation = {key: array[going] for key, array in step.observation.items()}
    return checksums
