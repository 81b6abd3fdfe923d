"""A team that acts in a batch of envs. Collection, evaluation and loaded policies all run this code."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl.agents.selector import ActionSelector
from marl.batch import as_slice, history_layout
from marl_envs.spec import Arrays, allocate


class TeamAgent:
    """Keeps each env's per-agent state between steps, and calls `selector` to choose the actions.

    Attributes:
        carried: The last action and reward, and any hidden state, of every env.
    """

    def __init__(self, selector: ActionSelector, num_envs: int) -> None:
        self.selector = selector
        self.spec = selector.spec
        self.num_envs = num_envs
        self.carried = allocate(history_layout(self.spec), num_envs)
        if selector.memory_size:
            self.carried["memory"] = np.zeros(
                (num_envs, self.spec.n_agents, selector.memory_size), np.float32
            )
        self._action_keys = tuple(self.spec.action_layout())
        self.reset(np.arange(num_envs))

    def reset(self, envs: np.ndarray) -> None:
        """Clear the per-episode state of the envs with these indices."""
        for key, array in self.carried.items():
            array[envs] = -1 if key == "last_actions" else 0
        if self.selector.explorer:
            self.selector.explorer.reset(envs)

    def act(self, envs: np.ndarray, observation: Arrays, step: int = 0) -> Arrays:
        """Choose actions `[E, N, ...]` for `envs [E]`, with any extras for the learner.

        The run's `step` drives the schedules.
        """
        carried = {key: array[envs] for key, array in self.carried.items()}
        chosen = self.selector.select(envs, observation | carried, step)
        rows = as_slice(envs, self.num_envs)
        if "memory" in chosen:
            self.carried["memory"][rows] = chosen.pop("memory")
        acting = observation["acting"][..., None]
        for key in self._action_keys:
            self.carried[f"last_{key}"][rows] = np.where(acting, chosen[key], -1 if key == "actions" else 0)
        return chosen

    def actions_in(self, chosen: Arrays) -> Arrays:
        """Pick the arrays that the env takes from `act`'s result."""
        return {key: chosen[key] for key in self._action_keys}

    def rewarded(self, envs: np.ndarray, reward: np.ndarray) -> None:
        """Record the team's reward `[E]` for the last action."""
        self.carried["last_reward"][envs] = reward

    def state(self) -> dict[str, Any]:
        return {
            "carried": self.carried,
            "explorer": self.selector.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.carried = {key: state["carried"][key].copy() for key in self.carried}
        self.selector.restore(state["explorer"])
