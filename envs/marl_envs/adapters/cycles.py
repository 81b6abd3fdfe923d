"""A faster step for the parallel envs that PettingZoo makes out of AEC ones, as all of MPE are."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from marl_envs.adapters.quirks import package_of
from marl_envs.adapters.wrappers import is_plain

_CONVERSION = "pettingzoo.utils.conversions.aec_to_parallel_wrapper"
_CHECKS = (
    "pettingzoo.utils.wrappers.order_enforcing.OrderEnforcingWrapper",
    "pettingzoo.utils.wrappers.assert_out_of_bounds.AssertOutOfBoundsWrapper",
)


def step_of(env: Any) -> Callable[[dict[Any, Any]], Any]:
    """Return `env.step` or, where it is safe, a faster function with the same results.

    The conversion computes each observation twice, and its wrappers check the order of calls and the
    actions' bounds, which are always right here. On simple_spread that is a third of the time.
    Only PettingZoo's and MPE's own envs are known not to rely on the extra calls of `observe`.
    """
    if _name(env) != _CONVERSION:
        return env.step
    inner = env.aec_env
    while _name(inner) in _CHECKS:
        inner = inner.env
    is_known = is_plain(env) and package_of(env.unwrapped) in ("pettingzoo", "mpe2")
    return partial(_cycle, env, inner) if is_known else env.step


def _cycle(env: Any, aec: Any, actions: dict[Any, Any]) -> tuple[dict[Any, Any], ...]:
    rewards: dict[Any, Any] = {}
    for agent in aec.agents:
        if aec.agent_selection != agent:
            raise RuntimeError(f"It is {aec.agent_selection}'s turn, not {agent}'s. Unset is_parallelizable.")
        aec.step(actions[agent])
        for receiver in aec.agents:
            rewards[receiver] = rewards.get(receiver, 0) + aec.rewards[receiver]
    ended = dict(aec.terminations)
    timed_out = dict(aec.truncations)
    infos = dict(aec.infos)
    observations = {agent: aec.observe(agent) for agent in aec.agents}
    while aec.agents and (ended[aec.agent_selection] or timed_out[aec.agent_selection]):
        aec.step(None)  # takes that agent out
    env.agents = aec.agents
    return observations, rewards, ended, timed_out, infos


def _name(env: Any) -> str:
    return f"{type(env).__module__}.{type(env).__name__}"
