"""The SMAC interface: `get_obs`, `get_state` and `get_avail_actions`, as in SMAC, SMACv2 and SMAClite."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from marl_envs.adapters.base import Adapter, Outcome
from marl_envs.adapters.gym_like import by_position, strip_wrappers
from marl_envs.adapters.quirks import quirks_of
from marl_envs.codec.spaces import space_of
from marl_envs.errors import EnvError, EnvWarning

_CRASHED = "StarCraft crashed and was restarted. The episode counts as cut short, not as lost."


class SmacAdapter(Adapter):
    """Adapts a SMAC env. Every unit gets an observation and a mask, from which the codec finds the dead."""

    kind = "SMAC"
    form = "smac"

    def __init__(self, env: Any) -> None:
        from gymnasium.spaces import Discrete

        env, self._limit = strip_wrappers(env)
        super().__init__(env)
        self._quirks = quirks_of(self.core)
        self._game = _starcraft(self.core)
        if self._game is not None:
            self.traits["starcraft"] = True
        self._own_limit = getattr(self.core, "episode_limit", None)
        if hasattr(self.core, "get_env_info"):  # spares a launch of StarCraft
            info = self.core.get_env_info()
            observations = [np.zeros(info["obs_shape"])] * info["n_agents"]
            sizes = [info["n_actions"]] * info["n_agents"]
            state = np.zeros(info["state_shape"])
            self._own_limit = info.get("episode_limit", self._own_limit)
        else:
            self.reset(0)
            observations = self.core.get_obs()
            state = self.state()
            sizes = [len(mask) for mask in self.core.get_avail_actions()]
        self._state_space = space_of(np.asarray(state, np.float32))
        self.observation_spaces = by_position(space_of(np.asarray(o, np.float32)) for o in observations)
        self.action_spaces = by_position(Discrete(size) for size in sizes)
        self.time_limit = min(filter(None, (self._limit, self._own_limit)), default=None)

    def reset(self, seed: int) -> Outcome:
        """Start an episode, from `seed` if the env takes one."""
        self._quirks.forget_episode()
        self._steps = 0
        if self._game is not None:
            self._seed_starcraft(seed)
        if "seed" in inspect.signature(self.env.reset).parameters:
            self.env.reset(seed=seed)
        else:
            # In SMAC itself `seed()` only reports the seed that StarCraft was launched with.
            if callable(getattr(self.env, "seed", None)) and inspect.signature(self.env.seed).parameters:
                self.env.seed(seed)
            self.env.reset()
        if self._game is not None:  # at 0, each reset launches StarCraft again and shrinks the rewards
            self._game._episode_count = max(self._game._episode_count, 1)
        observations = by_position(self.core.get_obs())
        return Outcome(observations, self._masks(), observations)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env with the living units' `actions`. A dead unit gets action 0."""
        restarts = getattr(self.core, "force_restarts", 0)
        result = self.env.step([actions.get(agent, 0) for agent in self.action_spaces])
        self._steps += 1
        if len(result) == 5:
            seen, reward, terminated, truncated, info = result
        elif len(result) == 3:
            reward, terminated, info = result
            seen = None
            truncated = False
        else:
            raise EnvError("step() must return (reward, terminated, info), or Gymnasium's five values.")
        observations = by_position(self.core.get_obs() if seen is None else seen)
        infos = {**info, **self._quirks.final_info(), **self._masks()}
        crashed = getattr(self.core, "force_restarts", 0) != restarts  # SMAC reports that as an ending
        if crashed:
            warnings.warn(_CRASHED, EnvWarning, stacklevel=1)
        if terminated and (crashed or self._timed_out(info, observations)):
            terminated = False
            truncated = True
        if terminated:
            observations = {}
        truncated = not terminated and bool(truncated or self._steps in (self._limit, self._own_limit))
        rewards = float(np.sum(reward)) if np.size(reward) == 1 else by_position(reward)
        return Outcome(observations, infos, observations, rewards, bool(terminated), truncated)

    def state(self) -> Any:
        """Return the global state from `get_state`."""
        return self.core.get_state()

    def find_state_space(self) -> Any:
        """Return the state space, which is known without a reset."""
        return self._state_space

    def _seed_starcraft(self, seed: int) -> None:
        """Seed StarCraft, which takes one seed at launch, and SMACv2's per-episode teams and positions."""
        if getattr(self._game, "_seed", 0) is None:
            self._game._seed = seed
        streams = np.random.default_rng(seed)
        distributions = list(vars(self.core).get("env_key_to_distribution_map", {}).values())
        for distribution in distributions:  # the list grows by those that others are built from
            if hasattr(distribution, "rng"):
                distribution.rng = streams.spawn(1)[0]
            distributions += [part for part in vars(distribution).values() if hasattr(part, "generate")]

    def _masks(self) -> dict[Any, Any]:
        return by_position({"action_mask": mask} for mask in self.core.get_avail_actions())

    def _timed_out(self, info: Mapping[str, Any], observations: Mapping[Any, Any]) -> bool:
        """Tell whether a reported termination is really the time limit.

        SMAC ends at its limit with `terminated`, and says why only if `continuing_episode` is set.
        """
        if info.get("episode_limit"):
            return True
        survivors = any(np.any(observation) for observation in observations.values())
        return self._steps == self._own_limit and survivors and not info.get("battle_won")


def _starcraft(core: Any) -> Any:
    """Find the `StarCraft2Env` that `core` is or, in SMACv2, wraps. Return None for other envs."""
    candidates = (core, getattr(core, "env", None))
    return next((env for env in candidates if "_episode_count" in getattr(env, "__dict__", ())), None)
