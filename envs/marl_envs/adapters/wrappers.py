"""Inspects an env's wrappers, to find whether they may change its time limit or its observations."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from marl_envs.codec.actions import mask_in
from marl_envs.codec.spaces import kind_of

_PROBED_CYCLES = 25
_TRANSPARENT = (
    *("aec_to_parallel_wrapper", "parallel_to_aec_wrapper", "OrderEnforcingWrapper", "CaptureStdoutWrapper"),
    *("AssertOutOfBoundsWrapper", "ClipOutOfBoundsWrapper", "TerminateIllegalWrapper"),
)


def is_plain(env: Any) -> bool:
    """Tell whether `env` has no wrappers except PettingZoo's own conversions and usage checks."""
    while type(env).__name__ in _TRANSPARENT and type(env).__module__.startswith("pettingzoo."):
        env = vars(env).get("aec_env") or env.env
    return env is getattr(env, "unwrapped", env)


def updates_at_turns(aec: Any) -> bool:
    """Tell whether a wrapper of the AEC env `aec` updates an agent's observation only at its turn.

    Frame stacks and delays do. Read at the start of a cycle, they give all agents but the first an old
    observation. It shows in random play as a change during the cycle that the env itself did not make.
    """
    if is_plain(aec):
        return False
    inner = aec
    while inner is not aec.unwrapped and hasattr(vars(inner).get("env"), "agent_iter"):
        inner = inner.env
    try:
        aec.reset(seed=0)
        for cycle in range(_PROBED_CYCLES):
            before = {
                agent: copy.deepcopy((inner.observe(agent), aec.observe(agent))) for agent in aec.agents
            }
            for agent, (own, wrapped) in before.items():
                if aec.agent_selection != agent or aec.terminations[agent] or aec.truncations[agent]:
                    return False
                seen = copy.deepcopy(aec.observe(agent))
                is_noisy = not _same(seen, aec.observe(agent))
                if not is_noisy and not _same(seen, wrapped) and _same(own, inner.observe(agent)):
                    return True
                aec.step(_random_action(aec.action_space(agent), seen, aec.infos[agent], cycle))
    except Exception:  # a fault of the env, which shows again in the first real episode
        return False
    return False


def _same(first: Any, second: Any) -> bool:
    from gymnasium.utils.env_checker import data_equivalence

    return bool(data_equivalence(first, second, exact=True))


def _random_action(space: Any, observation: Any, info: Any, seed: int) -> Any:
    space = copy.deepcopy(space)  # the env's own keeps its generator
    space.seed(seed)
    mask = mask_in(observation, mask_in(info))
    if mask is None or kind_of(space) != "Discrete":
        return space.sample()
    return space.sample(np.asarray(mask, np.int8))
