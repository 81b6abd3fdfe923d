"""The keys of QTRAN."""

from __future__ import annotations

from pydantic import NonNegativeFloat, PositiveInt

from marl.learners import IQLSettings, fixed


class QTRANSettings(IQLSettings):
    own_reward: float = fixed(0.0)
    opt_weight: NonNegativeFloat = 1.0
    """Weight of the loss that ties the agents' sum to the joint value at the greedy joint action."""
    nopt_weight: NonNegativeFloat = 1.0
    """Weight of the loss that keeps the agents' sum above the joint value at the joint action taken."""
    critic_size: PositiveInt = 64
    """The width of the hidden layers of the joint value and the state's value."""
