"""One small class for each kind of env, all with the interface of `Adapter`."""

from __future__ import annotations

from typing import Any

from marl_envs.adapters.base import Adapter, Outcome
from marl_envs.adapters.gym_like import GymAdapter
from marl_envs.adapters.smac import SmacAdapter
from marl_envs.adapters.zoo import ParallelAdapter, TurnAdapter
from marl_envs.errors import InputError

__all__ = ["Adapter", "Outcome", "adapt"]


def adapt(env: Any) -> Adapter:
    """The adapter for an env, chosen by the methods that it has."""
    if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
        env = env.aec_env
    core = getattr(env, "unwrapped", env)
    if any(cls.__name__ in ("VectorEnv", "VecEnv") for cls in type(env).__mro__):
        raise InputError("The factory returned a vector env. Return one env; num_envs sets the copies.")
    is_smac = all(hasattr(core, method) for method in ("get_obs", "get_state", "get_avail_actions"))
    if is_smac and not hasattr(env, "possible_agents"):
        return SmacAdapter(env)
    if hasattr(env, "agent_iter"):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            return TurnAdapter(env)
        from pettingzoo.utils.conversions import aec_to_parallel

        return ParallelAdapter(aec_to_parallel(env))
    if hasattr(env, "possible_agents") or callable(getattr(env, "action_space", None)):
        return ParallelAdapter(env)
    for name in ("observation_space", "action_space", "reset", "step"):
        if not hasattr(env, name):
            raise InputError(
                f"The factory returned {'None' if env is None else 'a ' + type(env).__name__}, which is not "
                f"an env: it has no {name}.\nReturn a PettingZoo, Gymnasium, legacy Gym or SMAC env."
            )
    return GymAdapter(env)
