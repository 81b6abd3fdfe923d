"""Presents a batched game with one copy as a PettingZoo parallel env."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Dict
from pettingzoo import ParallelEnv

from marl_envs.errors import EnvError, InputError
from marl_envs.fast.base import ArrayEnv
from marl_envs.spec import Arrays

_ROW = np.zeros(1, np.intp)
_SEEDS = 2**31


class Game(ParallelEnv):
    """A game whose rules are in the class `batched`, which takes the same arguments.

    Training uses `batched` directly. This form serves a user's own loop and other libraries.
    """

    batched: ClassVar[type[ArrayEnv]]

    def __init__(self, *, render_mode: str | None = None, **env_args: Any) -> None:
        modes = ["rgb_array"] if self.batched.render is not ArrayEnv.render else []
        if render_mode is not None and render_mode not in modes:
            raise InputError(f"This game's render modes are {modes}, not {render_mode!r}.")
        self.metadata = {"name": type(self).__name__, "render_modes": modes}
        self.render_mode = render_mode
        batch = self.batched(1, **env_args)
        self._batch = batch
        self.possible_agents = list(batch.spec.agents)
        self.agents: list[str] = []
        self.observation_spaces = batch.observation_spaces
        self.action_spaces = batch.action_spaces
        self.state_space = batch.state_space
        self.max_cycles = batch.spec.max_episode_steps
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        """Return the Gymnasium observation space of `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Return the Gymnasium action space of `agent`."""
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start an episode, and return observations and infos by agent.

        Without `seed`, one is drawn from a generator that the last given seed has set.
        """
        if seed is None:
            seed = int(self._rng.integers(_SEEDS))
        else:
            self._rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        observations = self._show(self._batch.reset(_ROW, np.array([seed % _SEEDS])))
        return observations, {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Advance by the live agents' `actions`; return PettingZoo's five dicts by agent."""
        if not self.agents:
            raise EnvError("No episode is running. Call reset() first.")
        live = self._live()
        choices = np.zeros((1, len(self.possible_agents), 1), np.int32)
        for agent, i in live.items():
            action = actions.get(agent)
            space = self.action_spaces[agent]
            if not space.contains(action):
                raise EnvError(f"The action of '{agent}' is {action!r}, not in {space}.")
            choices[0, i] = actions[agent]
        step = self._batch.step(_ROW, {"actions": choices})
        observations = self._show(step.observation)
        rewards = {agent: float(step.rewards[0, i]) for agent, i in live.items()}
        terminations = {agent: not step.observation["alive"][0, i] for agent, i in live.items()}
        truncations = {agent: bool(step.truncated[0]) and not terminations[agent] for agent in live}
        self.agents = [agent for agent in live if not (terminations[agent] or truncations[agent])]
        return observations, rewards, terminations, truncations, {agent: {} for agent in live}

    def state(self) -> np.ndarray:
        """Return the global state `[S]`."""
        return self._state.copy()

    def render(self) -> np.ndarray | None:
        """Render a uint8 frame `[H, W, 3]`, or return None if the game cannot render."""
        return self._batch.render(0)

    def _live(self) -> dict[str, int]:
        return {agent: i for i, agent in enumerate(self.possible_agents) if agent in self.agents}

    def _show(self, arrays: Arrays) -> dict[str, Any]:
        """Keep the state, and give the observations of `agents` as their spaces describe them."""
        self._state = arrays["state"][0]
        return {agent: self._own(arrays, i) for agent, i in self._live().items()}

    def _own(self, arrays: Arrays, i: int) -> Any:
        seen = arrays["obs" if "obs" in arrays else "obs_image0"][0, i]
        if isinstance(self.observation_spaces[self.possible_agents[i]], Dict):
            return {"observation": seen, "action_mask": arrays["legal"][0, i].astype(np.int8)}
        return seen
