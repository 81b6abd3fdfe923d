"""The keys of SAC and MASAC, and of HASAC."""

from __future__ import annotations

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from marl.learners import Fraction, OffPolicySettings, check_separate_actors
from marl_envs import TeamSpec


class SACSettings(OffPolicySettings):
    critics: PositiveInt = 2
    alpha: PositiveFloat = 0.05
    """The weight of the entropy at the start, in the units of the rewards that are learnt from."""
    tune_alpha: bool = True
    """Adjust `alpha`, so that an agent's entropy nears the sum of the next two."""
    target_entropy: float = -1.0
    """The entropy to aim for, for each continuous control."""
    target_entropy_share: Fraction = 0.3
    """For a discrete choice: the share of the entropy of a uniformly random legal one."""


class HASACSettings(SACSettings):
    sharing: Literal["all", "groups", "none"] = "none"

    def check(self, team: TeamSpec) -> None:
        super().check(team)
        check_separate_actors(self, team, otherwise="masac")
