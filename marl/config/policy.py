"""The settings of policy-gradient objectives."""

from __future__ import annotations

from typing import ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl.config.base import fixed, follows
from marl.config.keys import Activation, CriticSettings, LearnerSettings, OwnRewardSettings, usual_layers
from marl.config.on_policy import EpochConfig, OnPolicyConfig, WorkerConfig
from marl.config.sections import Fraction, ObservationScaling, OptimizerSettings
from marl_envs import TeamSpec


class PolicyConfig(OwnRewardSettings, CriticSettings, OnPolicyConfig):
    obs: ObservationScaling = ObservationScaling(standardise=True)
    activation: Activation = "tanh"
    grad_clip: PositiveFloat | None = 1.0

    entropy: NonNegativeFloat = 0.01
    """Weight of the entropy bonus. PPO's is 0.001 for one agent without images."""
    value_weight: NonNegativeFloat = 0.5
    """Weight of the critic's loss."""
    normalise_values: bool = True
    """Let the critic predict returns in running standard units. Advantages stay in raw units."""
    initial_std: PositiveFloat = 0.5
    """The first standard deviation of continuous actions, whose range counts as -1 to 1."""
    squash: bool = False
    """Whether a control is the tanh of the network's output. A warm start takes this from its source."""

    def resolved(self, spec: TeamSpec) -> Self:
        config = self.filled(critic="shared" if spec.obs_images or self.encoder else "obs")
        if self.own_reward and not spec.max_episode_steps:
            config = config.with_defaults(gamma=0.97)  # an agent's own reward follows soon on its action
        usual_core = self.core == "gru" and self.core_layers == 1 and "core" not in self.model_fields_set
        if spec.n_agents == 1 and usual_core:  # one agent usually sees all that matters
            layers = self.layers if "layers" in self.model_fields_set else usual_layers("none", self.cnn)
            config = config.replaced(core="none", layers=layers)
        return super(PolicyConfig, config).resolved(spec)


class PPOConfig(LearnerSettings, PolicyConfig, EpochConfig):
    in_a_long_run: ClassVar[dict[str, float]] = {"epochs": 3, "lr": 2e-3}

    lr: NonNegativeFloat = 7e-4
    epochs: PositiveInt = 8

    clip: PositiveFloat = 0.2
    """How far the probability ratio may go from 1 before its gradient stops."""
    value_clip: PositiveFloat | None = 0.5
    """Likewise for a value, in the critic's own units."""
    gae_lambda: Fraction = 0.95
    """λ of the generalised advantages; 0.98 for one agent without images."""
    normalise_advantages: bool = True
    """Standardise each round's advantages."""

    def resolved(self, spec: TeamSpec) -> Self:
        is_simple = spec.n_agents == 1 and not spec.obs_images
        # Once such a task is solved, a larger bonus and the critic's errors let the policy drift off.
        config = self.with_defaults(entropy=0.001, gae_lambda=0.98) if is_simple else self
        return super(PPOConfig, config).resolved(spec)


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
