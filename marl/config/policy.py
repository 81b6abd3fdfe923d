"""The settings of policy-gradient objectives."""

from __future__ import annotations

from typing import ClassVar, Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from marl.config.common import Activation
from marl.config.on_policy import EpochSettings, LagSettings, OnPolicyConfig, WorkerConfig
from marl.config.sections import Fraction, ObservationScaling, OptimizerSettings
from marl_envs import TeamSpec


class PolicyConfig(OnPolicyConfig):
    obs: ObservationScaling = ObservationScaling(standardise=True)
    activation: Activation = "tanh"
    grad_clip: PositiveFloat | None = 1.0

    critic: Literal["obs", "state", "shared"] | None = None
    """What the critic reads: the observation, the state, or the actor's features (default for images)."""
    entropy: NonNegativeFloat = 0.01
    """Weight of the entropy bonus."""
    value_weight: NonNegativeFloat = 0.5
    """Weight of the critic's loss."""
    normalise_values: bool = True
    """Let the critic predict returns in running standard units. Advantages stay in raw units."""
    initial_std: PositiveFloat = 0.5
    """The first spread of continuous actions, whose range counts as -1 to 1."""

    def fit(self, spec: TeamSpec) -> None:
        usual = self.core == "gru" and self.core_layers == 1 and "core" not in self.model_fields_set
        if spec.n_agents == 1 and usual:
            self.core = "none"  # one agent usually sees all that matters; in a team, each sees a part
            if "layers" not in self.model_fields_set:
                self.layers = self.usual_layers
        self.default(critic="shared" if spec.obs_images or self.encoder else "obs")
        super().fit(spec)


class PPOConfig(EpochSettings, LagSettings, PolicyConfig):
    lr: NonNegativeFloat = 7e-4
    epochs: PositiveInt = 8

    clip: PositiveFloat = 0.2
    """How far the probability ratio may go from 1 before its gradient stops."""
    value_clip: PositiveFloat | None = 0.5
    """Likewise for a value, in the critic's own units."""
    gae_lambda: Fraction = 0.95
    """λ of the generalised advantages."""
    normalise_advantages: bool = True
    """Standardise each round's advantages."""


class ActorCriticConfig(PolicyConfig):
    """A round is one gradient step, so rounds are short and many."""

    usual_rollout: ClassVar[int] = 10
    least_rounds: ClassVar[int] = 400

    lr: NonNegativeFloat = 2e-3


class AdvantageConfig(ActorCriticConfig):
    gae_lambda: Fraction | None = None
    """λ of the generalised advantages; by default 0.95."""
    n_step: PositiveInt | None = None
    """Use n-step returns instead of generalised advantages."""

    @model_validator(mode="after")
    def _one_kind_of_target(self) -> Self:
        if self.n_step is not None and self.gae_lambda is not None:
            raise ValueError("n_step and gae_lambda are two kinds of target. Set one of them to null.")
        return self if self.n_step else self.default(gae_lambda=0.95)


class A2CConfig(LagSettings, AdvantageConfig):
    pass


class A3CConfig(AdvantageConfig, WorkerConfig):
    usual_envs: ClassVar[int] = 10

    core: Literal["gru", "lstm", "none"] = "lstm"
    lr: NonNegativeFloat = 1e-3
    optimizer: OptimizerSettings = OptimizerSettings(name="rmsprop")


class IMPALAConfig(LagSettings, ActorCriticConfig):
    takes_any_lag: ClassVar[bool] = True

    lag: NonNegativeInt = 1
    td_lambda: Fraction = 1.0
    """A further factor on V-trace's traces."""
    rho_clip: PositiveFloat = 1.0
    """The bound on the importance weight of a TD error."""
    c_clip: PositiveFloat = 1.0
    """The bound on the importance weight in a trace."""
