"""One episode, step by step: what a team saw, did and earned, and what went on inside its networks."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from marl_envs.limits import Limit
from marl_envs.spec import Arrays


@dataclass(frozen=True, kw_only=True)
class Trace:
    """An episode of T steps with N agents. An agent's numbers are NaN at the steps where it does not act.

    Attributes:
        policy: The name of the policy that played.
        seed: The seed with which `eval` plays this episode first.
        is_whole: Whether the episode ended. If not, these are its first steps.
        acting: `[T, N]`, true where an agent chose an action.
        observations: `[T, N, D]`, what each action was chosen from, without any images.
        readings: The same, as `[T, N]` under each column's name.
        actions: `[T, N, U]`, the choices and then the continuous actions, in the env's own units.
        choices: The choices, as `[T, N]` under each one's name. `controls` has the continuous actions so.
        rewards: `[T]`, the team's.
        own_rewards: `[T, N]`, each agent's.
        costs: `[T]` for `cost` and each name in `limits`.
        influence: For each reading, the most influential first: how far the actions move when it is
            shuffled, from 0 to 1.
        scores: `[T, N, P]`, the network's Q-values, or its logits, means and log standard deviations.
        values: `[T, N]`, each agent's estimate of the rewards to come, in the units that the learner saw.
        team_value: `[T]`, the same for the team.
        credit: `[T, N]`, how far the team's value moves with each agent's: ∂Q_tot/∂Q_i.
        logged: What the networks passed to `log` or `show`, with the steps on the first axis.
        against: The rival's trace of the same episode.
    """

    policy: str
    seed: int
    agents: tuple[str, ...]
    is_whole: bool
    acting: np.ndarray
    observations: np.ndarray
    readings: Arrays
    actions: np.ndarray
    choices: Arrays
    controls: Arrays
    rewards: np.ndarray
    own_rewards: np.ndarray
    costs: Arrays
    limits: dict[str, Limit]
    influence: dict[str, float] = field(default_factory=dict)
    scores: np.ndarray | None = None
    values: np.ndarray | None = None
    team_value: np.ndarray | None = None
    credit: np.ndarray | None = None
    logged: Arrays = field(default_factory=dict)
    against: Trace | None = None

    def __repr__(self) -> str:
        return f"<Trace of {self.policy}: {len(self.rewards):,} steps, return {self.rewards.sum():.6g}>"
