"""The settings that only this family has."""

from __future__ import annotations

from typing import ClassVar

from pydantic import NonNegativeInt, PositiveFloat

from marl.config.common import PartName
from marl.config.policy import A2CConfig, ActorCriticConfig, PPOConfig
from marl.config.sections import Fraction


class MAPPOConfig(PPOConfig):
    critic: PartName | None = "state"


class MAA2CConfig(A2CConfig):
    critic: PartName | None = "state"


class IMPALAConfig(ActorCriticConfig):
    takes_any_lag: ClassVar[bool] = True

    lag: NonNegativeInt = 1
    td_lambda: Fraction = 1.0
    """A further factor on V-trace's traces."""
    rho_clip: PositiveFloat = 1.0
    """The bound on the importance weight of a TD error."""
    c_clip: PositiveFloat = 1.0
    """The bound on the importance weight in a trace."""
