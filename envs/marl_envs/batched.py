"""The one interface behind which every environment runs: a batch of envs as NumPy arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from marl_envs.spec import Arrays, TeamSpec, allocate


@dataclass
class Step:
    """The result of one step of R envs.

    Attributes:
        observation: Arrays `[R, ...]` as in `TeamSpec.observation_layout`. Where an episode ended
            this is its final observation, and agents that only ran out of time are still `alive`.
        rewards: `[R, N]`, each agent's own.
        terminated: `[R]`, the task ended and nothing follows.
        truncated: `[R]`, the episode was cut short, so its value bootstraps.
        paid: `[R, N]`, the agents that a mean reward is taken over. By default, all.
        metrics: The step's numbers, such as a win flag, by position in R. `cost` is summed over an
            episode's steps. The others are read from its last step alone.
        fields: Arrays `[R, N]`, or `[R]` for a value that all agents share, by their names in a batch.
            `info/NAME` serves the key `record_info`. `own_truncated` marks the agents that leave because
            their own time has run out. One that is left out is zero.
        team_reward: `[R]`, which the toolkit sets where the team is not just the agents in `rewards`.
    """

    observation: Arrays
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    paid: np.ndarray | None = None
    metrics: dict[int, dict[str, float]] = field(default_factory=dict)
    fields: Arrays = field(default_factory=dict)
    team_reward: np.ndarray | None = None


def shared_reward(reward: np.ndarray, n_agents: int) -> tuple[np.ndarray, np.ndarray]:
    """Split a team `reward [R]` into a `Step`'s `rewards [R, N]` and `paid [R, N]`.

    The agents get equal shares and the mean is taken over one, so that sum and mean both give it back.
    """
    paid = np.zeros((len(reward), n_agents), bool)
    paid[:, 0] = True
    share = np.divide(reward[:, None], n_agents, dtype=np.float64)
    return share.repeat(n_agents, axis=1), paid


def team_rewards(rewards: np.ndarray, paid: np.ndarray | None, rule: str) -> np.ndarray:
    """Reduce the agents' `rewards [R, N]` to the team's `[R]`: their sum, or their mean if `rule` says so.

    A mean is over the agents in `paid [R, N]`, which were alive or got a reward anyway. None stands for all.
    """
    total = rewards.sum(axis=1, dtype=np.float64)
    if rule == "mean":
        total /= rewards.shape[1] if paid is None else np.maximum(paid.sum(axis=1), 1)
    return total


def warm_up(env: BatchedEnv) -> None:
    """Play one step in the first copy, so that the env compiles now and not later under a timeout."""
    row = np.zeros(1, np.intp)
    env.reset(row, np.zeros(1, np.int64))
    env.step(row, allocate(env.spec.action_layout(), 1))


class BatchedEnv(ABC):
    """`num_envs` copies of a task. A subclass is built as `Class(num_envs, **env_args)`.

    `rows` is an increasing integer array that picks R of the copies. Nothing resets by itself. An
    episode depends on its seed and its actions alone: not on its row, on other rows or on earlier
    episodes. The caller keeps the arrays that it is given, so they must not be written to later.
    """

    spec: TeamSpec

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs

    @abstractmethod
    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start an episode in each of `rows` from `seeds [R]` (below 2**31); return its first observation."""

    @abstractmethod
    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows` with arrays `[R, ...]` as in `TeamSpec.action_layout`."""

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as uint8 `[H, W, 3]`, or return None if the task cannot render."""
        return None

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Return the raw observations of env `row`'s acting agents, or None if there are only arrays."""
        return None

    def own_infos(self, row: int) -> Mapping[Any, Any] | None:
        """Return the latest raw infos of env `row`, or None if there are only arrays."""
        return None

    def close(self) -> None:  # noqa: B027 (most envs hold nothing)
        """Release processes, windows and files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
