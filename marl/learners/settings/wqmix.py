"""The keys of Weighted QMIX."""

from __future__ import annotations

from typing import Literal

from pydantic import PositiveInt

from marl.learners import QMIXSettings, Share


class WQMIXSettings(QMIXSettings):
    weighting: Literal["optimistic", "central"] = "optimistic"
    """Which joint actions count in full: those the mixer underrates, or those the critic rates best."""
    alpha: Share = 0.1
    """The weight of all other joint actions in the mixer's loss."""
    critic_size: PositiveInt = 128
    """The width of the central critic's hidden layers."""
