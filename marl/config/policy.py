"""The settings of policy-gradient objectives."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl.config.base import fixed, follows
from marl.config.common import Activation, LearnerSettings, PartName, usual_layers
from marl.config.on_policy import EpochConfig, OnPolicyConfig, WorkerConfig
from marl.config.sections import Fraction, ObservationScaling, OptimizerSettings
from marl_envs import TeamSpec


class PolicyConfig(OnPolicyConfig):
    obs: ObservationScaling = ObservationScaling(standardise=True)
    activation: Activation = "tanh"
    grad_clip: PositiveFloat | None = 1.0

    critic: PartName | None = None
    """The critic reads `obs`, `state` or the actor's features (`shared`), or is yours as `file.py:Class`."""
    critic_args: dict[str, Any] = {}
    """Passed to your own `critic`."""
    entropy: NonNegativeFloat = 0.01
    """Weight of the entropy bonus."""
    value_weight: NonNegativeFloat = 0.5
    """Weight of the critic's loss."""
    normalise_values: bool = True
    """Let the critic predict returns in running standard units. Advantages stay in raw units."""
    initial_std: PositiveFloat = 0.5
    """The first standard deviation of continuous actions, whose range counts as -1 to 1."""

    @model_validator(mode="after")
    def _check_critic(self) -> Self:
        if self.critic_args and ":" not in (self.critic or ""):
            raise ValueError("critic_args would be ignored by a built-in critic. Set `critic` to your own.")
        return self

    def resolved(self, spec: TeamSpec) -> Self:
        config = self.filled(critic="shared" if spec.obs_images or self.encoder else "obs")
        usual_core = self.core == "gru" and self.core_layers == 1 and "core" not in self.model_fields_set
        if spec.n_agents == 1 and usual_core:  # one agent usually sees all that matters
            layers = self.layers if "layers" in self.model_fields_set else usual_layers("none", self.cnn)
            config = config.replaced(core="none", layers=layers)
        return OnPolicyConfig.resolved(config, spec)


class PPOConfig(LearnerSettings, PolicyConfig, EpochConfig):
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


class A2CConfig(ActorCriticConfig):
    n_step: PositiveInt | None = None
    """Use n-step returns instead of generalised advantages."""
    gae_lambda: Fraction | None = follows(lambda keys: None if keys["n_step"] else 0.95)
    """λ of the generalised advantages; by default 0.95."""

    @model_validator(mode="after")
    def _one_kind_of_target(self) -> Self:
        if self.n_step is not None and self.gae_lambda is not None:
            raise ValueError("n_step and gae_lambda are two kinds of target. Set one of them to null.")
        return self


class A3CConfig(A2CConfig, WorkerConfig):
    actors: PositiveInt = follows(lambda keys: 4)
    lag: int = fixed(0)
    core: Literal["gru", "lstm", "none"] = "lstm"
    lr: NonNegativeFloat = 1e-3
    optimizer: OptimizerSettings = OptimizerSettings(name="rmsprop")
