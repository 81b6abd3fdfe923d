"""Adapters that put each kind of env (PettingZoo, Gym, RLlib, SMAC) behind the `Adapter` interface."""

from __future__ import annotations

from typing import Any

from marl_envs.adapters.base import Adapter, Outcome, takes_keyword
from marl_envs.adapters.gym_like import GymAdapter
from marl_envs.adapters.rllib import GymDictAdapter, RllibAdapter, is_rllib, pays_by_agent
from marl_envs.adapters.smac import SmacAdapter
from marl_envs.adapters.zoo import adapt_aec, adapt_parallel
from marl_envs.errors import InputError

__all__ = ["Adapter", "Outcome", "adapt"]


def adapt(env: Any, turn_based: bool | None = None) -> Adapter:
    """Wrap `env` in the adapter that matches its methods.

    `turn_based` is what an earlier copy turned out to be. Without it, finding out may take some steps.
    """
    try:
        return _choose(env, turn_based)
    except Exception as error:
        try:  # some envs know their agents or their spaces only once an episode has begun
            if takes_keyword(env.reset, "seed"):
                env.reset(seed=0)
            else:
                env.reset()
        except Exception:
            raise error from None
        return _choose(env, turn_based)


def _choose(env: Any, turn_based: bool | None) -> Adapter:
    if isinstance(env, Adapter):
        return env
    if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
        env = env.aec_env
    core = getattr(env, "unwrapped", env)
    if any(cls.__name__ in ("VectorEnv", "VecEnv") for cls in type(env).__mro__):
        raise InputError("The factory returned a vector env. Return one env; num_envs sets the copies.")
    is_smac = all(hasattr(core, method) for method in ("get_obs", "get_state", "get_avail_actions"))
    if is_smac and not hasattr(env, "possible_agents"):
        return SmacAdapter(env)
    if hasattr(env, "agent_iter"):
        return adapt_aec(env, turn_based)
    if is_rllib(core):
        return RllibAdapter(env, turn_based)
    if hasattr(env, "possible_agents") or callable(getattr(env, "action_space", None)):
        return adapt_parallel(env, is_first=turn_based is None)
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise InputError(
                f"The factory returned {'None' if env is None else 'a ' + type(env).__name__}, which is not "
                f"an env: it has no {name}.\nReturn a PettingZoo, Gymnasium, legacy Gym, RLlib or SMAC env."
            )
    return GymDictAdapter(env) if pays_by_agent(env) else GymAdapter(env)
