"""The settings and defaults of each off-policy actor-critic."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from marl.config.common import round_down
from marl.config.keys import CriticSettings, PartName
from marl.config.q import MixerSettings
from marl.config.replay import DatasetSettings, ReplayConfig
from marl.config.sections import ActionNoise, Fraction, ObservationScaling, Scaling, TargetSettings
from marl_envs import TeamSpec


class DDPGConfig(CriticSettings, DatasetSettings, ReplayConfig):
    core: Literal["gru", "lstm", "none"] = "none"
    hidden_size: PositiveInt = 64
    layer_norm: bool = True
    batch_size: PositiveInt = 128
    lr: NonNegativeFloat = 3e-3
    obs: ObservationScaling = ObservationScaling(standardise=True)
    reward: Scaling = Scaling(standardise=True)

    critic: PartName | None = None
    """Your own critic of actions, as `file.py:Class`."""
    critic_size: PositiveInt = 128
    """The width of the critic's two hidden layers."""
    critics: PositiveInt = 1
    """How many critics there are. The lowest of their values is the target."""
    actor_lr: NonNegativeFloat | None = None
    """The actors' learning rate; by default a third of `lr`, which is the critic's."""
    actor_every: PositiveInt = 1
    """Updates of the critic for each one of the actors."""
    n_step: Annotated[int, Field(ge=1, le=100)] = 3
    """Rewards in a target, before it bootstraps."""
    target: TargetSettings = TargetSettings()
    """How the target copy follows the trained one."""
    bc_weight: NonNegativeFloat | None = None
    """Weight of the actors' squared distance from the stored actions; by default 1 with a `dataset`."""
    squash: bool = True
    """Whether a control is the tanh of the network's output. A warm start takes this from its source."""

    usual_noise: ClassVar[ActionNoise | None] = ActionNoise(start=0.5, end=0.1)

    @field_validator("critic")
    @classmethod
    def _is_a_users(cls, name: str | None) -> str | None:
        if name and ":" not in name:
            raise ValueError("this critic values actions, and has one built-in form. Give file.py:Class.")
        return name

    @property
    def lookahead(self) -> int:
        return self.n_step - 1

    def resolved(self, spec: TeamSpec) -> Self:
        config = self.filled(
            window=1 if self.core == "none" else 16,
            batch_splits=1 if self.core == "none" and not spec.obs_images else 2,
            steps_per_update=float(min(50 if spec.batched else 10, max(2, round_down(self.steps / 10_000)))),
            actor_lr=self.lr / 3,
            bc_weight=1.0 if self.dataset else 0.0,
        )
        chose_noise = "noise" in self.exploration.model_fields_set
        if self.usual_noise and spec.n_controls and not (chose_noise or self.dataset):
            noise = self.usual_noise.replaced(steps=self.steps // 4)
            noise = noise.replaced(start=noise.end) if self.init_from else noise
            config = config.replaced(exploration=self.exploration.replaced(noise=noise))
        return ReplayConfig.resolved(config, spec)


class TD3Config(DDPGConfig):
    critics: PositiveInt = 2
    actor_every: PositiveInt = 2

    target_noise: NonNegativeFloat = 0.2
    """The standard deviation of the noise on a target's controls."""
    target_noise_clip: PositiveFloat = 0.5
    """A bound on that noise."""


class SACConfig(DDPGConfig):
    usual_noise: ClassVar[ActionNoise | None] = None

    critics: PositiveInt = 2

    alpha: PositiveFloat = 0.05
    """The weight of the entropy at the start, in the units of the rewards that are learnt from."""
    tune_alpha: bool = True
    """Adjust `alpha`, so that an agent's entropy nears the sum of the next two."""
    target_entropy: float = -1.0
    """The entropy to aim for, for each continuous control."""
    target_entropy_share: Fraction = 0.3
    """For a discrete choice: the share of the entropy of a uniformly random legal one."""


class HASACConfig(SACConfig):
    sharing: Literal["all", "groups", "none"] = "none"


class FACMACConfig(MixerSettings, DDPGConfig):
    pass
