"""The keys and defaults of PQN."""

from __future__ import annotations

from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from marl.learners import CoreName, Defaults, EpochSettings, Epsilon, Fraction, PartName, discrete_only
from marl_envs import TeamSpec


class PQNSettings(EpochSettings):
    core: CoreName = "none"
    hidden_size: PositiveInt = 128
    layer_norm: bool = True
    lr: NonNegativeFloat = 2e-3
    epsilon: Epsilon = Epsilon(start=1.0, end=0.05)
    mixer: PartName = "vdn"
    """A built-in mixer, or your own as `file.py:Class`."""
    mixer_args: dict[str, Any] = {}
    """Passed to the mixer."""
    td_lambda: Fraction = 0.5
    """λ of the Q(λ) targets. 0 is one-step Q-learning."""

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        return discrete_only(team)

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team) | self.round_size(envs=20, steps=25, least_rounds=50)
        if self.has_plenty_of_data(team):
            defaults["epochs"] = 2
            defaults |= {"num_envs": 50, "rollout_steps": 25} if team.batched else {}
        return defaults
