"""Gymnasium and legacy Gym envs, with one agent or with a tuple that has an entry per agent."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from marl_envs.adapters.base import Adapter, Outcome, takes_keyword
from marl_envs.adapters.quirks import quirks_of, restore_numpy_aliases
from marl_envs.codec.actions import ActionFormat, mask_in
from marl_envs.codec.spaces import describe, kind_of
from marl_envs.errors import EnvError
from marl_envs.spec import MASK_KEYS

_STOCK_WRAPPERS = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")


class GymAdapter(Adapter):
    """Adapts a Gym env whose step returns four or five values. Its reset may lack the seed and the info."""

    def __init__(self, env: Any) -> None:
        env, self.limit = strip_wrappers(env)
        super().__init__(env)
        legacy = any(cls.__module__.startswith("gym.") for cls in type(env).__mro__)
        if legacy:
            restore_numpy_aliases()
        self._quirks = quirks_of(self.core)
        self.needs_own_process = self._quirks.needs_own_process()
        own_limit = self._quirks.time_limit()
        if env is self.core:
            self.time_limit = min(filter(None, (self.limit, own_limit)), default=None)
        else:
            self.time_limit = self.limit
            self.inner_limit = own_limit
        team = self._is_team()
        self.form = "tuple" if team else "single"
        self.kind = ("legacy Gym" if legacy else "Gymnasium") + (", a tuple per agent" if team else "")
        self.observation_spaces = by_position(env.observation_space if team else [env.observation_space])
        self.action_spaces = by_position(env.action_space if team else [env.action_space])
        self._agents = list(self.action_spaces)
        self._mask_method = _mask_method(env)
        if self._mask_method:
            self.traits["mask_method"] = True

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`, through `seed()` if `reset` takes none."""
        observation, info = self.restart(seed)
        self._steps = 0
        self._live = self._agents
        observations = self._split(observation)
        return Outcome(observations, self._infos(self._with_mask(info)), observations)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env with the live agents' `actions`."""
        result = self.env.step(self.joined(actions))
        observation, reward, terminated, truncated, info = _five_values(result)
        self._steps += 1
        if isinstance(reward, Mapping):
            raise EnvError(
                "It gives rewards by agent, but does not say who its agents are. Set possible_agents."
            )
        cut: list[Any] = []
        if isinstance(terminated, bool) and isinstance(truncated, bool):
            self._live = self._agents
        else:
            terminated, truncated, cut = self._per_agent_flags(terminated, truncated)
        if terminated and self._quirks.only_ran_out_of_time():
            terminated = False
            truncated = True
        truncated = not terminated and (truncated or self._steps == self.limit)
        observations: dict[Any, Any] = {}
        if not terminated:
            observations = self._split(observation)
            info = self._with_mask(info)
        rewards = self._rewards(reward)
        return Outcome(observations, self._infos(info), observations, rewards, terminated, truncated, cut)

    def joined(self, actions: dict[Any, Any]) -> Any:
        """Convert `actions` by agent to the env's own form. An agent that has left gets its first action."""
        if self.form == "single":
            return actions[self._agents[0]]
        idle = {a: first_action(space) for a, space in self.action_spaces.items() if a not in actions}
        return tuple(map((actions | idle).get, self._agents))

    @cached_property
    def _seeds_on_reset(self) -> bool:
        return takes_keyword(self.core.reset, "seed") and takes_keyword(self.env.reset, "seed")

    def restart(self, seed: int) -> tuple[Any, Any]:
        """Reset the underlying env, and return its observation and info."""
        self._quirks.forget_episode()
        self._quirks.seed(seed)
        if self._seeds_on_reset:
            result = self.env.reset(seed=seed)
        else:
            if hasattr(self.env, "seed"):
                self.env.seed(seed)
            result = self.env.reset()
        paired = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
        if paired and len(_entries(self.env.observation_space)) == 2:  # or an observation of two dicts?
            paired = isinstance(result[0], tuple | list) or kind_of(self.env.observation_space[1]) != "Dict"
        return result if paired else (result, {})

    def _is_team(self) -> bool:
        """Tell whether the tuple spaces have one entry per agent, or are one agent's nested spaces."""
        observations = _entries(self.env.observation_space)
        actions = _entries(self.env.action_space)
        if not actions or len(observations) != len(actions):
            return False
        for name in ("n_agents", "num_agents"):
            if isinstance(getattr(self.core, name, None), int):
                return getattr(self.core, name) == len(actions)
        if kind_of(self.env.action_space) != "Tuple":
            return True
        if all(spaces.count(spaces[0]) == len(spaces) > 1 for spaces in (observations, actions)):
            return True
        try:
            self.restart(0)
            reward = self.env.step(tuple(first_action(space) for space in actions))[1]
        except Exception:  # the action may have been illegal; a real fault shows on the first real step
            return True
        return np.ndim(reward) > 0

    def _per_agent_flags(self, terminated: Any, truncated: Any) -> tuple[bool, bool, list[Any]]:
        """Update the live agents. Tell whether all terminated or all ended, and who is truncated alone."""
        done = np.broadcast_to(np.ravel(terminated), len(self._agents))
        late = np.broadcast_to(np.ravel(truncated), len(self._agents))
        ended = np.logical_or(done, late)
        was_live = np.array([agent in self._live for agent in self._agents])
        cut = was_live & ended & np.logical_not(done)
        stays = cut if ended.all() else ~ended  # at the time limit, the truncated are observed once more
        self._live = list(compress(self._agents, stays))
        return not self._live, bool(ended.all()), [] if ended.all() else list(compress(self._agents, cut))

    def _split(self, observation: Any) -> dict[Any, Any]:
        if self.form == "single":
            if observation is None:
                raise EnvError("The env returned None as its observation.")
            return {self._agents[0]: observation}
        if len(observation) != len(self._agents):
            raise EnvError(f"The env gave {len(observation)} observations for {len(self._agents)} agents.")
        return {a: value for a, value in zip(self._agents, observation, strict=True) if a in self._live}

    def _rewards(self, reward: Any) -> Mapping[Any, float] | float:
        if isinstance(reward, float | int):
            return float(reward)
        values = np.ravel(np.asarray(reward, float)).tolist()
        if len(values) == 1:
            return values[0]
        if len(values) != len(self._agents):
            raise EnvError(f"The env gave {len(values)} rewards for {len(self._agents)} agents.")
        return dict(zip(self._agents, values, strict=True))

    def _with_mask(self, info: Any) -> Any:
        """Add the mask from the env's `action_masks()` to `info`, unless it already has one."""
        if self._mask_method is None or mask_in(info) is not None:
            return info
        if not info or isinstance(info, Mapping):
            return {**(info or {}), "action_mask": self._mask_method()}
        return [{"action_mask": mask, **own} for own, mask in zip(info, self._mask_method(), strict=True)]

    def _infos(self, info: Any) -> Mapping[Any, Any]:
        if not info:
            return {}
        if self.form == "single":
            return {self._agents[0]: info}
        if not isinstance(info, Mapping):
            return dict(zip(self._agents, info, strict=True))
        for key in MASK_KEYS:
            if key in info:
                return {**info, **{a: {key: mask} for a, mask in zip(self._agents, info[key], strict=True)}}
        return info


def strip_wrappers(env: Any) -> tuple[Any, int | None]:
    """Remove the wrappers that `make` adds, which fail on old envs. Return the env and their time limit."""
    limits = []
    while _is_stock(env):
        limits.append(vars(env).get("_max_episode_steps"))
        env = env.env
    return env, min(filter(None, limits), default=None)


def _is_stock(env: Any) -> bool:
    return type(env).__name__ in _STOCK_WRAPPERS and type(env).__module__.startswith(("gym.", "gymnasium."))


def _mask_method(env: Any) -> Callable[[], Any] | None:
    """Find the outermost sb3-contrib-style `action_masks()` method among an env and its wrappers."""
    while True:
        method = getattr(env, "action_masks", None)
        if callable(method):
            parameters = inspect.signature(method).parameters.values()
            is_required = (p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
            return None if any(is_required) else method
        if env is getattr(env, "unwrapped", env) or not hasattr(env, "env"):
            return None
        env = env.env


def by_position(values: Any) -> dict[Any, Any]:
    """Put `values` in a dict under the keys `agent_0`, `agent_1` and so on."""
    return {f"agent_{i}": value for i, value in enumerate(values)}


def _entries(space: Any) -> list[Any]:
    return list(space) if isinstance(space, list | tuple) or kind_of(space) == "Tuple" else []


def first_action(space: Any) -> Any:
    """Return the placeholder action of `space`, for an agent that does not act."""
    return ActionFormat(describe(space, "The action space", action=True)).idle()


def _five_values(result: Any) -> tuple[Any, Any, Any, Any, Any]:
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise EnvError("step() must return (observation, reward, terminated, truncated, info).")
    if len(result) == 5:
        return tuple(result)
    observation, reward, done, info = result
    if isinstance(info, Mapping) and info.get("TimeLimit.truncated"):
        return observation, reward, False, True, info
    return observation, reward, done, False, info
