"""Play each policy with each other one, to see whether they rely on conventions of their own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from marl.config.limits import check_episodes
from marl.config.objects import listed
from marl.config.pools import LEARNING, RANDOM, SELF
from marl.errors import InputError
from marl.evaluation.pools import Sources, fill_role, load_playable
from marl.evaluation.scoring import MOST_ENVS, config_of, episode_seeds, opened, play
from marl.evaluation.tasks import evaluation_task, task_settings
from marl.runners.guests import Role
from marl.streams import stream

_MOST_POLICIES = 50


@dataclass(frozen=True)
class CrossPlay:
    """The mean team returns of P policies, each with or against each.

    Attributes:
        returns: `[P][P]`. The row's policy takes one seat and the column's the rest, averaged over seatings.
        seatings: `[L][P][P]`, the same for each seating.
        seats: For each seating, the agents that the row's policy plays.
        role: What the column's policy is to the row's.
        episodes: The episodes behind each entry of `seatings`.
        own: The mean return with a copy of itself, as `others` is with the other policies.
        gap: `own` less `others`.
        interval: The gap's 95% interval.
        interval_over: "policies" or, where there are only two, "episodes".
    """

    policies: list[str]
    returns: list[list[float]]
    seatings: list[list[list[float]]]
    seats: list[list[str]]
    role: Role
    episodes: int
    own: float
    others: float
    gap: float
    interval: tuple[float, float] | None
    interval_over: Literal["policies", "episodes"]


def play_all(
    policies: Sequence[str], episodes: int, seed: int, sample: bool, settings: dict[str, Any]
) -> CrossPlay:
    """Play `episodes` for each pair and seating, in the env of the first run or export."""
    if not 2 <= len(policies) <= _MOST_POLICIES:
        raise InputError(f"cross-play takes from 2 to {_MOST_POLICIES} policies, and got {len(policies)}.")
    check_episodes(episodes)
    playables = [load_playable(name) for name in policies]
    stored = {name: found for name, found in zip(policies, playables, strict=True) if isinstance(found, list)}
    host = next(iter(stored), None)
    is_alone = host is not None and stored[host][0].spec.n_agents == 1
    role, settings = _role_of_the_others(host, is_alone, settings)
    rng = stream(seed, "pool")
    scores: dict[tuple[int, int], np.ndarray] = {}  # [L, episodes]
    for i, policy in enumerate(policies):
        with opened(policy, min(episodes, MOST_ENVS), seed, sample=sample, settings=settings, host=host) as (
            env,
            agent,
        ):
            seating = env.others.seating
            lineups = range(len(seating.own))
            seeds = [seating.with_lineup(episode_seeds(seed, episodes), lineup) for lineup in lineups]
            for j, other in enumerate(playables):
                if j < i and role == "partners" and seating.team.sum(axis=1).tolist() == [2, 2]:
                    scores[i, j] = scores[j, i][::-1]  # two partners have had both seatings
                    continue
                fill_role(env.others, role, [SELF], Sources(own=other), rng, sample)
                scores[i, j] = np.array([play(env, agent, own).returns for own in seeds])
    count = len(policies)
    returns = np.array([[scores[i, j] for j in range(count)] for i in range(count)])  # [P, P, L, episodes]
    matrix = returns.mean(axis=(2, 3))
    is_own = np.eye(count, dtype=bool)
    return CrossPlay(
        policies=list(policies),
        returns=matrix.tolist(),
        seatings=returns.mean(axis=3).transpose(2, 0, 1).tolist(),
        seats=[np.compress(own, seating.whole.agents).tolist() for own in seating.own],
        role=role,
        episodes=episodes,
        own=float(matrix[is_own].mean()),
        others=float(matrix[~is_own].mean()),
        gap=gap_of(matrix),
        interval=gap_interval(returns.mean(axis=2)),
        interval_over="policies" if count > 2 else "episodes",
    )


def gap_of(matrix: np.ndarray) -> float:
    """Subtract the mean off the diagonal of `matrix [P, P]` from the mean on it."""
    is_own = np.eye(len(matrix), dtype=bool)
    return float(matrix[is_own].mean() - matrix[~is_own].mean())


def gap_interval(returns: np.ndarray) -> tuple[float, float] | None:
    """Give the gap's 95% interval from `returns [P, P, episodes]`, by the jackknife.

    Entries that share a policy are not independent, so each policy is left out in turn. That needs three.
    With two, each episode is left out instead.
    """
    matrix = returns.mean(axis=2)
    count = len(matrix) if len(matrix) > 2 else returns.shape[2]
    if count < 2:
        return None
    if len(matrix) > 2:
        without = [np.delete(np.delete(matrix, i, axis=0), i, axis=1) for i in range(count)]
    else:
        without = [(count * matrix - returns[..., i]) / (count - 1) for i in range(count)]
    error = math.sqrt((count - 1) * np.var([gap_of(each) for each in without]))
    half = float(stdtrit(count - 1, 0.975)) * error
    return gap_of(matrix) - half, gap_of(matrix) + half


def _role_of_the_others(
    host: str | None, is_alone: bool, settings: dict[str, Any]
) -> tuple[Role, dict[str, Any]]:
    """Decide from how the `host` was trained whether the policies meet as partners or as opponents.

    The settings that open its env with seats for them come second. A host that `is_alone` has one agent.
    """
    if "partners" in settings:
        raise InputError("partners would be ignored, since the policies are each other's. Leave it out.")
    config = config_of(host) if host else None
    task = evaluation_task(config, settings) if config else task_settings({}, settings)
    is_self_play = config and (config.teams or set(listed(config.opponents)) & set(LEARNING))
    has_sides = is_self_play or (is_alone if task.team else task.opponents != RANDOM)
    if has_sides and not task.partners:
        return "opponents", settings | {"opponents": [SELF]}
    if task.team and task.opponents == RANDOM:
        # `team` names either the learner's seat among partners, or a side that plays against chance.
        if task.partners:
            settings = {"team": None} | settings
        elif not config or config.team:
            settings = settings | {"opponents": [RANDOM]}
    return "partners", settings | {"partners": [SELF]}
