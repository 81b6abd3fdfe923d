"""The settings and defaults of each Q-learning algorithm."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from marl.config.base import fixed, follows
from marl.config.keys import PartName
from marl.config.on_policy import EpochConfig, WorkerConfig
from marl.config.q import MixerSettings, QConfig, QSettings, TeamQConfig
from marl.config.sections import (
    Epsilon,
    Fraction,
    ObservationScaling,
    OptimizerSettings,
    Scaling,
    Share,
    TargetSettings,
)
from marl_envs import TeamSpec


class QMIXConfig(MixerSettings, TeamQConfig):
    pass


class VDNConfig(QMIXConfig):
    mixer: PartName = "vdn"


class QPLEXConfig(QMIXConfig):
    mixer: PartName = "qplex"


class QattenConfig(QMIXConfig):
    mixer: PartName = "qatten"


class WQMIXConfig(QMIXConfig):
    learner: None = fixed(None)
    learner_args: dict[str, Any] = fixed({})

    weighting: Literal["optimistic", "central"] = "optimistic"
    """Which joint actions count in full: those the mixer underrates, or those the critic rates best."""
    alpha: Share = 0.1
    """The weight of all other joint actions in the mixer's loss."""
    critic_size: PositiveInt = 128
    """The width of the central critic's hidden layers."""


class QTRANConfig(TeamQConfig):
    own_reward: float = fixed(0.0)
    learner: None = fixed(None)
    learner_args: dict[str, Any] = fixed({})

    opt_weight: NonNegativeFloat = 1.0
    """Weight of the loss that ties the agents' sum to the joint value at the greedy joint action."""
    nopt_weight: NonNegativeFloat = 1.0
    """Weight of the loss that keeps the agents' sum above the joint value at the joint action taken."""
    critic_size: PositiveInt = 64
    """The width of the hidden layers of the joint value and the state's value."""


class DQNConfig(QConfig):
    usual_target: ClassVar[dict[str, float]] = {"n_step": 5}

    core: Literal["gru", "lstm", "none"] = "none"
    hidden_size: PositiveInt = 128
    batch_size: PositiveInt = 128

    def resolved(self, spec: TeamSpec) -> Self:
        config = self.filled(
            window=1 if self.core == "none" else 16,
            steps_per_update=float(min(16, max(4, self.steps // 6000))),
        )
        return QConfig.resolved(config, spec)


class PQNConfig(MixerSettings, EpochConfig):
    usual_rollout: ClassVar[int] = 25
    in_a_long_run: ClassVar[dict[str, float]] = {"epochs": 2}

    mixer: PartName = "vdn"
    core: Literal["gru", "lstm", "none"] = "none"
    hidden_size: PositiveInt = 128
    layer_norm: bool = True
    lr: NonNegativeFloat = 2e-3
    epsilon: Epsilon = Epsilon(start=1.0, end=0.05)
    obs: ObservationScaling = ObservationScaling(standardise=True)
    reward: Scaling = Scaling(standardise=True)

    td_lambda: Fraction = 0.5
    """λ of the Q(λ) targets. 0 is one-step Q-learning."""


class AsyncDQNConfig(QSettings, WorkerConfig):
    usual_rollout: ClassVar[int] = 5
    usual_target: ClassVar[dict[str, float]] = {"n_step": 5}

    actors: PositiveInt = follows(lambda keys: 4)
    lag: int = fixed(0)
    core: Literal["gru", "lstm", "none"] = "none"
    target: TargetSettings = TargetSettings()  # type: ignore[assignment]
    lr: NonNegativeFloat = 1e-3
    optimizer: OptimizerSettings = OptimizerSettings(name="rmsprop")
    grad_clip: PositiveFloat | None = 10.0
