"""The settings of algorithms that learn from each round's fresh experience."""

from __future__ import annotations

from typing import ClassVar

from pydantic import NonNegativeInt, PositiveInt

from marl.config.base import Section
from marl.config.common import Config, round_down
from marl_envs import TeamSpec


class EpochSettings(Section):
    epochs: PositiveInt = 4
    """Passes over each round's experience."""
    minibatches: PositiveInt = 4
    """Gradient steps in a pass: of shuffled steps or, with a recurrent core, of whole sequences."""


class LagSettings(Section):
    lag: NonNegativeInt = 0
    """Rounds by which the acting copy trails the trained one. From 1 up, both work at the same time."""


class OnPolicyConfig(Config):
    usual_envs: ClassVar[int] = 20
    usual_rollout: ClassVar[int] = 50
    least_rounds: ClassVar[int] = 50
    takes_any_lag: ClassVar[bool] = False  # whether the objective corrects for an older policy

    def fit(self, spec: TeamSpec) -> None:
        """A short run gets fewer envs and shorter rollouts than usual, so that it still has enough rounds."""
        self.default(
            num_envs=min(self.usual_envs, round_down(self.steps / self.least_rounds / self.usual_rollout * 2))
        )
        assert self.num_envs
        self.default(
            rollout_steps=min(
                self.usual_rollout, max(5, round_down(self.steps / self.least_rounds / self.num_envs))
            )
        )
        super().fit(spec)


class WorkerConfig(OnPolicyConfig):
    """A round is one worker's rollout, and makes one gradient."""

    has_workers: ClassVar[bool] = True
    least_rounds: ClassVar[int] = 400
