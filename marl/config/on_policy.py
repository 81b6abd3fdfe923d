"""The settings of algorithms that learn from each round's fresh experience."""

from __future__ import annotations

from typing import ClassVar, Self

from pydantic import NonNegativeInt, PositiveInt

from marl.config.common import Config, round_down
from marl.config.resolved import Epochs, UpdateSchedule
from marl_envs import TeamSpec

_LONG_RUN = 200_000


class OnPolicyConfig(Config):
    """Each round's experience makes one gradient step, unless a subclass gives other `passes`."""

    usual_envs: ClassVar[int] = 20
    usual_rollout: ClassVar[int] = 50
    least_rounds: ClassVar[int] = 50
    takes_any_lag: ClassVar[bool] = False  # whether the objective corrects for an older policy

    lag: NonNegativeInt = 0
    """Rounds by which the acting copy trails the trained one. From 1 up, both work at the same time."""

    @property
    def schedule(self) -> UpdateSchedule:
        assert self.rollout_steps
        return UpdateSchedule(sequence_steps=self.rollout_steps, lag=self.lag, any_lag=self.takes_any_lag)

    @property
    def passes(self) -> Epochs:
        return Epochs()

    def resolved(self, spec: TeamSpec) -> Self:
        """A short run gets fewer envs and shorter rollouts than usual, so that it still has enough rounds."""
        per_round = self.steps / self.least_rounds
        num_envs = self.num_envs or min(self.usual_envs, round_down(per_round / self.usual_rollout * 2))
        rollout_steps = min(self.usual_rollout, max(5, round_down(per_round / num_envs)))
        return Config.resolved(self.filled(num_envs=num_envs, rollout_steps=rollout_steps), spec)


class EpochConfig(OnPolicyConfig):
    """Each round's experience is passed over several times, in minibatches."""

    in_a_long_run: ClassVar[dict[str, float]] = {}  # other defaults, for a team or a batched env

    epochs: PositiveInt = 4
    """Passes over each round's experience. From 200,000 steps up, a team or a batched env gets 3 (pqn: 2)."""
    minibatches: PositiveInt = 4
    """Gradient steps in a pass: of shuffled steps or, with a recurrent core, of whole sequences."""

    @property
    def passes(self) -> Epochs:
        return Epochs(
            self.epochs, self.minibatches, by_step=self.core == "none", keep_next=bool(self.learner)
        )

    def resolved(self, spec: TeamSpec) -> Self:
        config = self
        if self.steps >= _LONG_RUN and (spec.batched or spec.n_agents > 1):
            config = self.with_defaults(**self.in_a_long_run)
            config = config.filled(num_envs=50, rollout_steps=25) if spec.batched else config
        return OnPolicyConfig.resolved(config, spec)


class WorkerConfig(OnPolicyConfig):
    """A round is one gradient worker's rollout, and makes one gradient."""

    has_workers: ClassVar[bool] = True
    usual_envs: ClassVar[int] = 10
    least_rounds: ClassVar[int] = 400
