"""The keys and defaults of A2C, A3C, IMPALA and COMA, which take one gradient step a round."""

from __future__ import annotations

from typing import ClassVar, Self

from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from marl.learners import (
    Activation,
    CoreName,
    Defaults,
    Fraction,
    OptimizerSettings,
    PartName,
    PolicySettings,
    TargetSettings,
    WorkerSettings,
    discrete_only,
    fixed,
    follows,
)
from marl_envs import TeamSpec


class A2CSettings(PolicySettings):
    lr: NonNegativeFloat = 2e-3
    n_step: PositiveInt | None = None
    """Use n-step returns instead of generalised advantages."""
    gae_lambda: Fraction | None = follows(lambda keys: None if keys["n_step"] else 0.95)
    """λ of the generalised advantages; by default 0.95."""

    @model_validator(mode="after")
    def _one_kind_of_target(self) -> Self:
        if self.n_step is not None and self.gae_lambda is not None:
            raise ValueError("n_step and gae_lambda are two kinds of target. Set one of them to null.")
        return self

    def defaults(self, team: TeamSpec) -> Defaults:
        """Make rounds short and many, since each is one gradient step."""
        return super().defaults(team) | self.round_size(envs=20, steps=10, least_rounds=400)


class MAA2CSettings(A2CSettings):
    critic: PartName | None = "state"


class A3CSettings(A2CSettings, WorkerSettings):
    core: CoreName = "lstm"
    lr: NonNegativeFloat = 1e-3
    optimizer: OptimizerSettings = OptimizerSettings(name="rmsprop")

    def defaults(self, team: TeamSpec) -> Defaults:
        return super().defaults(team) | self.round_size(envs=10, steps=10, least_rounds=400)


class IMPALASettings(A2CSettings):
    takes_any_lag: ClassVar[bool] = True

    n_step: None = fixed(None)
    gae_lambda: None = fixed(None)
    lag: NonNegativeInt = 1
    td_lambda: Fraction = 1.0
    """A further factor on V-trace's traces."""
    rho_clip: PositiveFloat = 1.0
    """The bound on the importance weight of a TD error."""
    c_clip: PositiveFloat = 1.0
    """The bound on the importance weight in a trace."""


class COMASettings(PolicySettings):
    own_reward: float = fixed(0.0)
    normalise_values: bool = fixed(False)
    initial_std: float = fixed(0.5)
    squash: bool = fixed(False)

    lr: NonNegativeFloat = 2e-3
    activation: Activation = "relu"
    critic: PartName | None = "state"
    """The critic of actions reads the `state`, or is yours as `file.py:Class`."""
    critic_size: PositiveInt = 128
    """The width of the critic's two hidden layers."""
    td_lambda: Fraction = 0.8
    """λ of the critic's TD(λ) targets."""
    target: TargetSettings = TargetSettings(tau=0.1)
    """How the target network follows the online one."""

    @field_validator("critic")
    @classmethod
    def _reads_the_state(cls, name: str | None) -> str | None:
        if name != "state" and ":" not in (name or ""):
            raise ValueError("COMA's critic reads the state and the actions. Use `state`, or file.py:Class.")
        return name

    @classmethod
    def why_unfit(cls, team: TeamSpec) -> str | None:
        several = (
            "it scores each action, and an agent makes several choices" if team.action_sizes[1:] else None
        )
        return discrete_only(team) or several

    def defaults(self, team: TeamSpec) -> Defaults:
        return super().defaults(team) | self.round_size(envs=20, steps=10, least_rounds=400)
