"""Uses a little random play to find behaviour of an env that its spaces do not declare.

A served policy needs to know it: whether masks come with the observations, and whether those keep to their
spaces, so that one which does not is the caller's mistake.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from marl_envs.codec.actions import random_actions
from marl_envs.codec.batch import neighbours_in
from marl_envs.codec.graphs import without_absent_nodes
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, InputError
from marl_envs.feeds import feed_of
from marl_envs.fields import INFO, check_reported
from marl_envs.parts import graphs_of
from marl_envs.spec import Arrays, TeamSpec
from marl_envs.team import TeamEnv, TeamStep, launches_a_game, open_env

_ROW = np.zeros(1, np.intp)
_EPISODES = 3
_STEPS = 200
_RECORDED_EPISODES = 10
_RECORDED_STEPS = 30_000
_BATCHED_STEPS = 16  # only its masks are looked for


def with_habits(spec: TeamSpec, config: EnvConfig, workers: int | None = None) -> TeamSpec:
    """Fill in `masks`, `fits_spaces` and `own_rewards` for the env of `config`, whose team is `spec`."""
    check_recorded(config, workers)
    if config.neighbours and not spec.batched:
        _check_neighbours(config, workers)
    if not spec.tasks:
        return _with_own_habits(spec, config, workers)
    tasks = [
        _with_own_habits(replace(task, batched=spec.batched), own, workers)
        for task, own in zip(spec.tasks, config.each_task(), strict=True)
    ]
    masks = {agent: habit for task in tasks for agent, habit in task.masks.items()}
    own_rewards = any(task.own_rewards for task in tasks)
    return replace(spec, tasks=tuple(tasks), masks=masks, own_rewards=own_rewards)


def _with_own_habits(spec: TeamSpec, config: EnvConfig, workers: int | None) -> TeamSpec:
    if launches_a_game(spec):  # which is too slow to try, and always has masks
        return spec
    with _opened(config, workers) as env, suppress(EnvError):  # a crash is reported when the run meets it
        masks, fits, own_rewards = env.apply(partial(_habits, spec))
        return replace(spec, masks=masks, fits_spaces=fits, own_rewards=own_rewards)
    return spec


def _habits(spec: TeamSpec, env: TeamEnv) -> tuple[dict[str, str], bool | None, bool]:
    tried = replace(spec, masks={}, fits_spaces=True)
    codec = Codec(tried)
    fits = None
    own_rewards = False
    for observation, step in islice(random_play(env), _BATCHED_STEPS if spec.batched else _STEPS):
        own = env.own_observations(0)
        if step:  # an env's one reward for the team is booked to its first agent
            rewards = step.fields["own_reward"][0]
            own_rewards |= bool(
                rewards[1:].any() and np.ptp(rewards[observation["alive"][0] | (rewards != 0)])
            )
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
    return {agent: habit for agent, habit in tried.masks.items() if habit != "never"}, fits, own_rewards


def _check_neighbours(config: EnvConfig, workers: int | None) -> None:
    """Refuse an env that reports no neighbours, or none by the name of an agent."""
    with _opened(config, workers) as env:
        env.reset(_ROW, _ROW)  # so that a fault is reported as itself
        named = env.apply(_neighbours_named)
        agents = env.spec.agents
    if named is None or (named and named.isdisjoint(agents)):
        found = "was never there" if named is None else f"named only {', '.join(sorted(named)[:5])}"
        raise InputError(
            f"neighbours: in random play the agents' info['neighbours'] {found}. After each reset and step, "
            f"give each agent a list of the teammates that it can hear, by names such as '{agents[0]}'."
        )


def _neighbours_named(env: TeamEnv) -> set[str] | None:
    infos = [info for _ in islice(random_play(env), _STEPS) for info in (env.own_infos(0) or {}).values()]
    lists = [names for names in map(neighbours_in, infos) if names is not None]
    return set().union(*lists) if lists else None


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


def reported_numbers(
    config: EnvConfig, names: Sequence[str], workers: int | None = None
) -> dict[str, list[float]]:
    """Play at random, for longer while any of `names` is missing, and list the numbers that the env reports.

    Each of `names` comes with its largest value over the agents in each step, and the others with none.
    """
    values: dict[str, list[float]] = {name: [] for name in names}
    known: set[str] = set()
    with _opened(replace(config, record_info=tuple(names)), workers) as env:
        steps = (step for _, step in _episodes(env, _RECORDED_EPISODES) if step)
        for count, step in enumerate(islice(steps, _RECORDED_STEPS), 1):
            known.update(step.metrics.get(0, {}), (name for name in names if INFO + name in step.fields))
            for name in names:
                values[name].append(float(np.max(step.fields.get(INFO + name, 0))))
            if count >= _STEPS and (step.terminated[0] or step.truncated[0]) and known.issuperset(names):
                break
    return {name: values.get(name, []) for name in known}


def masks_shown(spec: TeamSpec, observation: Arrays) -> dict[str, str]:
    """Infer `TeamSpec.masks` from the illegal actions in an observation's arrays `[..., N, ...]`.

    Only a batched env's arrays, or PyMARL's, show that a mask is always there.
    """
    if "legal" not in observation or feed_of(spec):  # a feed's padding is forbidden without a mask
        return {}
    free = Codec(spec).blank(1)["legal"][0]
    if spec.native and (graphs := [graph.nodes for graph in graphs_of(spec).values()]):  # so is a graph's
        free = np.broadcast_to(free, observation["legal"].shape)
        free = without_absent_nodes(free, observation["obs"], graphs)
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
        for _, step in islice(random_play(env), _EPISODES * (steps + 2)):
            length = length + 1 if step else 0
            if step and length == steps and not step.terminated[0]:
                return bool(step.truncated[0])
            if length == steps and steps == (limit or steps):  # the task itself ends there
                return False
    return None if limit is None else steps >= limit


def random_steps(config: EnvConfig, workers: int | None) -> Generator[tuple[Arrays, TeamStep | None]]:
    """Open the env, and yield the observations of random play, each with the step that led to it."""
    with _opened(config, workers) as env, suppress(EnvError):  # a crash is reported when the run meets it
        yield from _episodes(env, _STEPS)


def _opened(config: EnvConfig, workers: int | None = None) -> TeamEnv:
    """Open one copy of the env with random opponents.

    With `workers` or a timeout it runs in a worker. Only there can a crash be reported, or a hung call ended.
    """
    return open_env(replace(config, others=None, rule=None), 1, workers or (None if config.timeout else 0))


def random_play(env: TeamEnv) -> Iterator[tuple[Arrays, TeamStep | None]]:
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
