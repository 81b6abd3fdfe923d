"""The keys and defaults of the off-policy actor-critics, and of DDPG, TD3 and FACMAC."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from marl.learners import (
    ActionNoise,
    CoreName,
    CriticSettings,
    Defaults,
    PartName,
    ReplaySettings,
    TargetSettings,
    bounded_only,
    round_down,
)
from marl_envs import TeamSpec


class OffPolicySettings(CriticSettings, ReplaySettings):
    suits_xla: ClassVar[bool] = True

    core: CoreName = "none"
    layer_norm: bool = True
    batch_size: PositiveInt = 128
    lr: NonNegativeFloat = 3e-3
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
    """How the target network follows the online one."""
    bc_weight: NonNegativeFloat | None = None
    """Weight of the actors' squared distance from the stored actions; by default 1 with a `dataset`."""
    squash: bool = True
    """Whether a control is the tanh of the network's output. A warm start takes this from its source."""

    @field_validator("critic")
    @classmethod
    def _is_a_users(cls, name: str | None) -> str | None:
        if name and ":" not in name:
            raise ValueError("this critic values actions, and has one built-in form. Give file.py:Class.")
        return name

    @property
    def lookahead(self) -> int:
        return self.n_step - 1

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        return bounded_only(team)

    def defaults(self, team: TeamSpec) -> Defaults:
        return super().defaults(team) | {
            "window": 1 if self.core == "none" else 16,
            "steps_per_update": float(
                min(50 if team.batched else 10, max(2, round_down(self.steps / 10_000)))
            ),
            "actor_lr": self.lr / 3,
            "critic_head_start": self.steps // 10 if self.starts_from_baseline else None,
            "bc_weight": 1.0 if self.dataset else 0.0,
        }


class DDPGSettings(OffPolicySettings):
    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team)
        if team.n_agents > 1 and not (team.max_episode_steps or self.dataset):
            # An end that no observation foretells is noise in the targets, and it grows with the horizon.
            defaults["gamma"] = 0.95
        if team.n_controls and not self.dataset:
            start = 0.1 if self.init_from or self.starts_from_baseline else 0.5
            defaults["exploration.noise"] = ActionNoise(start=start, end=0.1, steps=self.steps // 4)
        return defaults


class TD3Settings(DDPGSettings):
    critics: PositiveInt = 2
    actor_every: PositiveInt = 2
    target_noise: NonNegativeFloat = 0.2
    """The standard deviation of the noise on a target's controls."""
    target_noise_clip: PositiveFloat = 0.5
    """A bound on that noise."""


class FACMACSettings(DDPGSettings):
    mixer: PartName = "qmix"
    """A built-in mixer, or your own as `file.py:Class`."""
    mixer_args: dict[str, Any] = {}
    """Passed to the mixer."""
