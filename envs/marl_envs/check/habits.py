"""Uses a little random play to find behaviour of an env that its spaces do not declare.

A served policy needs to know it: whether masks come with the observations, and whether those keep to their
spaces, so that one which does not is the caller's mistake.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from marl_envs.codec.actions import random_actions
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError
from marl_envs.feeds import feed_of
from marl_envs.fields import INFO, check_reported
from marl_envs.spec import Arrays, TeamSpec
from marl_envs.team import TeamEnv, TeamStep, launches_a_game, open_env

_ROW = np.zeros(1, np.intp)
_EPISODES = 3
_STEPS = 200
_RECORDED_EPISODES = 10
_RECORDED_STEPS = 30_000
_BATCHED_STEPS = 16  # only its masks are looked for


def with_habits(spec: TeamSpec, config: EnvConfig, workers: int | None = None) -> TeamSpec:
    """Fill in `masks` and `fits_spaces` for the env of `config`, whose team is `spec`."""
    check_recorded(config, workers)
    if launches_a_game(spec):  # which is too slow to try, and always has masks
        return spec
    with _opened(config, workers) as env, suppress(EnvError):  # a crash is reported when the run meets it
        masks, fits = env.apply(partial(_habits, spec))
        return replace(spec, masks=masks, fits_spaces=fits)
    return spec


def _habits(spec: TeamSpec, env: TeamEnv) -> tuple[dict[str, str], bool | None]:
    tried = replace(spec, masks={}, fits_spaces=True)
    codec = Codec(tried)
    fits = None
    for observation, step in islice(_random_play(env), _BATCHED_STEPS if spec.batched else _STEPS):
        own = env.own_observations(0)
        if step and (step.terminated[0] or step.truncated[0]):
            continue
        if own is None:
            tried.masks.update(masks_shown(spec, observation))
            continue
        infos = env.own_infos(0) or {}
        codec.note_masks(own, infos)
        try:
            codec.check(own, infos, acts=False)
            fits = fits is not False
        except Misfit:
            fits = False
    return {agent: habit for agent, habit in tried.masks.items() if habit != "never"}, fits


def check_recorded(config: EnvConfig, workers: int | None = None) -> None:
    """Play at random until the env has reported each name in `record_info`, and refuse any other."""
    if not config.record_info:
        return
    reported: set[str] = set()
    known: set[str] = set()
    with _opened(config, workers) as env:
        for _, step in islice(_episodes(env, _RECORDED_EPISODES), _RECORDED_STEPS):
            if step:
                reported.update(step.fields)
                known.update(step.metrics.get(0, {}))
            if all(INFO + name in reported for name in config.record_info):
                return
    check_reported(config.record_info, reported, known, "the env's info during random play")


def masks_shown(spec: TeamSpec, observation: Arrays) -> dict[str, str]:
    """Infer `TeamSpec.masks` from the illegal actions in an observation's arrays `[..., N, ...]`.

    Only a batched env's arrays, or PyMARL's, show that a mask is always there.
    """
    if "legal" not in observation or feed_of(spec):  # a feed's padding is forbidden without a mask
        return {}
    free = Codec(spec).blank(1)["legal"][0]
    forbids = (free & ~observation["legal"]).any(axis=-1) & observation["acting"]
    groups = np.compress(forbids.reshape(-1, spec.n_agents).any(axis=0), spec.groups)
    habit = "always" if spec.batched or not spec.native else "sometimes"
    return {agent: habit for agent, group in zip(spec.agents, spec.groups, strict=True) if group in groups}


def runs_out_after(steps: int, config: EnvConfig) -> bool | None:
    """Tell whether an episode that ends after `steps` steps was truncated. Return None if unknown."""
    with _opened(config) as env:
        limit = env.spec.max_episode_steps
        if launches_a_game(env.spec):
            return steps == limit
        length = 0
        for _, step in islice(_random_play(env), _EPISODES * (steps + 2)):
            length = length + 1 if step else 0
            if step and length == steps and not step.terminated[0]:
                return bool(step.truncated[0])
            if length == steps and steps == (limit or steps):  # the task itself ends there
                return False
    return None if limit is None else steps >= limit


def _opened(config: EnvConfig, workers: int | None = None) -> TeamEnv:
    """Open one copy of the env with random opponents.

    With `workers` or a timeout it runs in a worker. Only there can a crash be reported, or a hung call ended.
    """
    return open_env(replace(config, opponents=None), 1, workers or (None if config.timeout else 0))


def _random_play(env: TeamEnv) -> Iterator[tuple[Arrays, TeamStep | None]]:
    """Yield each observation of a few random episodes, with the step that led to it."""
    with suppress(EnvError):  # the run itself reports the fault, if it meets it
        yield from _episodes(env, _EPISODES)


def _episodes(env: TeamEnv, count: int) -> Iterator[tuple[Arrays, TeamStep | None]]:
    rng = np.random.default_rng(0)
    for seed in range(count):
        observation = env.reset(_ROW, _ROW + seed)
        yield observation, None
        while True:
            step = env.step(_ROW, random_actions(env.spec, observation, rng))
            observation = step.observation
            yield observation, step
            if step.terminated[0] or step.truncated[0]:
                break
