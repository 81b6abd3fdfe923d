"""Play one episode, and record it as a `Trace`."""

from __future__ import annotations

import copy
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.controller import Controlled
from marl.agents.uniform import Uniform
from marl.algorithms import Q_LEARNING
from marl.errors import InputError
from marl.evaluation.episodes import episode_limit, play_episodes
from marl.evaluation.influence import Played, influence
from marl.evaluation.inside import look_inside
from marl.evaluation.naming import FINAL, Checkpoint, located
from marl.evaluation.scoring import opened
from marl.evaluation.trace import Trace
from marl.runners.recorder import Recorder
from marl.store.folder import RunFolder
from marl_envs import TeamSpec
from marl_envs.codec.columns import column_names
from marl_envs.codec.native import native_of
from marl_envs.codec.spaces import leaves, pick
from marl_envs.codec.translator import Codec
from marl_envs.compare import check_alike
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv
from marl_envs.vector.advice import View

log = logging.getLogger("marl")

MOST_STEPS = 10_000
MOST_STEPS_WITH_IMAGES = 1000


def traced(
    policy: str,
    seed: int,
    episodes: np.ndarray,
    checkpoint: Checkpoint = FINAL,
    sample: bool = False,
    settings: dict[str, Any] | None = None,
    host: str | None = None,
    ranks: bool = True,
) -> Trace:
    """Trace the first of the `episodes [E]`, by their envs' seeds, that `eval` plays at once with `seed`.

    Args:
        host: As in `opened`.
        ranks: Whether to measure the readings' influence.
    """
    draws = sample or policy.lower() == "random"  # then the episodes share the policy's random numbers
    with opened(policy, len(episodes) if draws else 1, seed, checkpoint, sample, settings, host) as (
        env,
        agent,
    ):
        batch, steps, played = _record(env, agent, episodes[: env.num_envs])
        trace = _as_trace(policy, seed, env, batch, steps)
        if ranks and isinstance(agent.actor, Controlled):
            trace = replace(
                trace, influence=influence(played, None, partial(copy.copy, agent.actor.controller))
            )
        elif ranks and not isinstance(agent.actor, Uniform):
            greedy = copy.copy(agent.actor)
            greedy.explorer = None  # type: ignore[assignment]
            trace = replace(trace, influence=influence(played, greedy, env.rule))
    run, checkpoint = located(policy, checkpoint)
    if host or not RunFolder(run).exists():
        return trace
    try:
        return _with_values(trace, RunFolder(run).of_agent(env.spec.agents[0]), checkpoint, env.spec, batch)
    except InputError as error:
        log.warning(f"The trace has no values, and nothing that the networks log. {error}")
        return trace


def _record(env: TeamEnv, agent: TeamAgent, seeds: np.ndarray) -> tuple[Arrays, Arrays, Played]:
    """Play the episodes, and record the first: as a batch of one sequence, and more arrays `[T, ...]`."""
    has_images = env.spec.obs_images or env.spec.state_images
    most = min(episode_limit(env), MOST_STEPS_WITH_IMAGES if has_images else MOST_STEPS)
    recorder = Recorder(1, most)
    first = np.zeros(1, np.intp)
    steps = defaultdict(list)
    views = []
    for envs, observation, actions, result in islice(play_episodes(env, agent, seeds), most + 1):
        if envs[0] != 0:
            break
        carried = _first(agent.carried)
        views.append(_view(env) if env.rule or isinstance(agent.actor, Controlled) else (None, None))
        if not result:
            recorder.begin(first, _first(observation), carried)
            continue
        outcome = {"reward": result.seen_reward.astype(np.float32)}
        outcome |= {"terminated": result.terminated, "truncated": result.truncated}
        recorder.add(first, _first(actions | outcome), _first(observation), carried)
        steps["rewards"].append(result.reward[0])
        steps["own_rewards"].append(result.fields["own_reward"][0])
        if hasattr(agent.actor, "scores"):
            steps["scores"].append(agent.actor.scores[0])
        sums = env.sums(0)
        steps["sums"].append([sums.get(name, np.nan) for name in env.summed])
    batch = recorder.take() or {}
    seen = {key: batch[key][0, :-1] for key in env.spec.observation_layout() if not key.startswith("state")}
    played = Played(env.spec, int(seeds[0]), seen, views, batch["reward"][0])
    return batch, {key: np.array(values) for key, values in steps.items()}, played


def _view(env: TeamEnv) -> View:
    """Copy what a rule is given in the first env, which may write its next step into the same arrays."""
    infos = env.own_infos(0)
    with suppress(Exception):  # an info may hold anything, such as an open file
        infos = copy.deepcopy(infos)
    return copy.deepcopy(env.own_observations(0)), infos


def _first(arrays: Arrays) -> Arrays:
    return {key: array[:1] for key, array in arrays.items()}


def _as_trace(policy: str, seed: int, env: TeamEnv, batch: Arrays, steps: Arrays) -> Trace:
    spec = env.spec
    acting = batch["acting"][0, :-1]
    observations = batch["obs"][0, :-1] if "obs" in batch else np.zeros((*acting.shape, 0), np.float32)
    observations = _where(acting, observations)
    actions = _in_own_units(spec, {key: batch[key][0] for key in spec.action_layout()})
    actions = {key: _where(acting, array) for key, array in actions.items()}
    sums = dict(zip(env.summed, steps["sums"].T, strict=True))
    return Trace(
        policy=policy,
        seed=seed,
        agents=spec.agents,
        is_whole=bool(batch["terminated"][0, -1] or batch["truncated"][0, -1]),
        acting=acting,
        observations=observations,
        readings=_by_name(spec, "obs", observations),
        actions=np.concatenate(list(actions.values()), axis=-1),
        choices=_by_name(spec, "actions", actions.get("actions")),
        controls=_by_name(spec, "controls", actions.get("controls")),
        rewards=steps["rewards"],
        own_rewards=steps["own_rewards"],
        costs={
            name: np.diff(np.nan_to_num(so_far), prepend=0)
            for name, so_far in sums.items()
            if name in env.limits or not np.isnan(so_far).all()
        },
        limits=dict(env.limits),
        scores=_where(acting, steps["scores"]) if "scores" in steps else None,
    )


def _with_values(
    trace: Trace, folder: RunFolder, checkpoint: Checkpoint, spec: TeamSpec, batch: Arrays
) -> Trace:
    """Add what the run's learner makes of the episode. Its critic or mixer must fit the env too."""
    config = folder.config()
    check_alike(
        folder.spec(), spec, "The env", with_state=config.algo not in Q_LEARNING or bool(config.mixer)
    )
    found, logged = look_inside(folder, checkpoint, batch)
    alive = batch["alive"][0, :-1]
    own = {name: _where(alive, found.pop(name)) for name in ("values", "credit") if name in found}
    team_value = found.pop("team_value", None)
    return replace(
        trace,
        values=own.get("values"),
        credit=own.get("credit"),
        team_value=team_value,
        logged=logged | found,
    )


def _in_own_units(spec: TeamSpec, actions: Arrays) -> Arrays:
    """Convert `actions` and `controls [T, N, k]` to the numbers that the env got. Padding becomes NaN."""
    codec = Codec(spec)
    own = {key: np.full(array.shape, np.nan) for key, array in actions.items()}
    for t in range(len(next(iter(own.values())))):
        delivered = codec.deliver(
            *(actions[key][t].tolist() if key in own else None for key in ("actions", "controls"))
        )
        for i, agent in enumerate(native_of(spec)["agents"]):
            numbers: dict[str, list[float]] = defaultdict(list)
            for path, leaf in leaves(agent["action"]):
                value = pick(delivered[agent["key"]], path)
                numbers["controls" if leaf["kind"] == "Box" else "actions"] += np.ravel(value).tolist()
            for key, values in numbers.items():
                own[key][t, i, : len(values)] = values
    return own


def _where(present: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Keep `values [T, N, ...]` where agents are `present [T, N]`, with NaN elsewhere."""
    return np.where(present.reshape(*present.shape, *[1] * (values.ndim - 2)), values, np.nan)


def _by_name(spec: TeamSpec, array: Any, values: np.ndarray | None) -> Arrays:
    """Split `values [T, N, columns]` by the columns' names. An agent without that column has NaN."""
    named: Arrays = {}
    if values is None:
        return named
    for agent in range(spec.n_agents):
        for column, name in column_names(spec, agent, array).items():
            if name not in named:
                named[name] = np.full(values.shape[:2], np.nan, values.dtype)
            named[name][:, agent] = values[:, agent, column]
    return named
