"""Read the rewards and end flags of one step, from a user's own loop or logs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from marl_envs.codec.translator import Codec
from marl_envs.codec.values import EVERYONE, check_names, flag, number
from marl_envs.errors import EnvError, InputError
from marl_envs.spec import Arrays
from marl_envs.team import team_rewards
from marl_envs.vector.infos import step_fields


class Ending(NamedTuple):
    """Which agents continue after a step, and whether the episode has ended.

    Attributes:
        observations: Those of the agents that act next, or would if time had not run out.
        waiting: The agents that are absent, although no flag has ended their lives.
        own_truncated: The agents that leave because their own time has run out, while the episode goes on.
    """

    observations: Mapping[Any, Any]
    waiting: Collection[Any] = ()
    terminated: bool = False
    truncated: bool = False
    own_truncated: Collection[Any] = ()


def rewards_of(
    given: Any, codec: Codec, present: np.ndarray, rule: str, others: Collection[Any] = ()
) -> tuple[float, np.ndarray]:
    """Compute the team's reward and the agents' `[N]`, from per-agent rewards or from a shared one.

    Args:
        present: `[N]`, the agents that were there for the step.
        rule: The key `team_reward`.
        others: The env's agents outside the team.
    """
    named = _by_agent(given, codec, others, "the rewards")
    if named is None:
        reward = number(given, "The reward")
        return reward, np.full(len(codec.keys), reward)
    check_names(named, [*codec.keys, *others], "the rewards", extras=())
    own = np.array([number(named.get(key, 0), f"The reward of agent '{key}'") for key in codec.keys])
    return float(team_rewards(own[None], (present | (own != 0))[None], rule)[0]), own


def ending_of(
    codec: Codec,
    observations: Mapping[Any, Any],
    terminated: Any,
    truncated: Any,
    before: Mapping[Any, Any],
    waiting: Collection[Any] = (),
    others: Collection[Any] = (),
) -> Ending:
    """Read a step's flags, each of which is one for the team or one for each agent.

    The episode ends when every agent that is present has a flag, and is a termination only if none of them
    ran out of time. Where time ran out and the env gave no final observation, the one before stands in.

    Args:
        observations: By agent, after the step.
        before: The observations that were acted on.
        waiting: Those of the `Ending` before.
        others: The env's agents outside the team.
    """
    ended, are_own = _flags(terminated, codec, others, "terminated")
    late, _ = _flags(truncated, codec, others, "truncated")
    if isinstance(terminated, Mapping) and terminated.get(EVERYONE):  # many envs set it at a time limit too
        ended -= late - _flags({**terminated, EVERYONE: False}, codec, others, "terminated")[0]
    seen = {key: value for key, value in observations.items() if key in codec.keys}
    present = [key for key in codec.keys if key in before or seen.get(key) is not None]
    going = [key for key in (*present, *waiting) if key not in ended | late]
    if not (ended | late) or any(key in going for key in present) or (going and not present):
        seen = {key: value for key, value in seen.items() if key not in ended | late}
        absent = [key for key in going if key not in seen]
        cut = [key for key in (*before, *waiting) if key in late - ended]
        return Ending(seen, absent, own_truncated=cut)
    cut = [key for key in present or waiting if key not in ended]
    if not cut:
        final = {} if are_own else {key: value for key, value in seen.items() if value is not None}
        return Ending(final, terminated=True)
    final = {key: seen[key] for key in cut if seen.get(key) is not None}
    final = final or {key: before[key] for key in cut if key in before}
    return Ending(final, [key for key in going if key not in final], truncated=True)


def fields_of(info: Any, codec: Codec, record_info: Collection[str], end: Ending) -> Arrays:
    """Extract the fields `[N]` that a step's `info` and its flags report."""
    if not isinstance(info, Mapping):
        info = codec.listed(info, "infos") if record_info and info is not None and len(info) else {}
    try:
        return step_fields(info, codec.keys, record_info, end.own_truncated)
    except EnvError as error:
        raise InputError(str(error)) from None


def _flags(given: Any, codec: Codec, others: Collection[Any], what: str) -> tuple[set[Any], bool]:
    """Find the agents whose flag is set, and tell whether the flags were given per agent."""
    named = _by_agent(given, codec, others, what)
    if named is None:
        return set(codec.keys if flag(given, what) else ()), False
    check_names(named, [*codec.keys, *others], what, extras=[EVERYONE])
    flagged = {key for key, value in named.items() if flag(value, f"{what} for {key!r}")}
    return set(codec.keys) if EVERYONE in flagged else flagged & set(codec.keys), True


def _by_agent(given: Any, codec: Codec, others: Collection[Any], what: str) -> Mapping[Any, Any] | None:
    """Key per-agent values (a dict or a list) by agent. Return None for a single shared value."""
    if isinstance(given, Mapping):
        return given
    is_list = isinstance(given, list | tuple) or np.ndim(given) > 0
    if not is_list or len(codec.keys) + len(others) == 1:
        return None
    return None if len(given) == 1 else codec.listed(given, what)
