"""The settings that only this family has."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from marl.config.base import fixed
from marl.config.keys import Activation, PartName
from marl.config.policy import A2CConfig, ActorCriticConfig, PPOConfig
from marl.config.sections import Epsilon, Exploration, Fraction, Scaling, TargetSettings


class MAPPOConfig(PPOConfig):
    critic: PartName | None = "state"


class HAPPOConfig(MAPPOConfig):
    learner: None = fixed(None)
    learner_args: dict[str, Any] = fixed({})
    own_reward: float = fixed(0.0)

    sharing: Literal["all", "groups", "none"] = "none"


class MATConfig(PPOConfig):
    squash: bool = fixed(False)
    learner: None = fixed(None)
    learner_args: dict[str, Any] = fixed({})
    network: Literal["default"] = fixed("default")
    network_args: dict[str, Any] = fixed({})
    core: Literal["none"] = fixed("none")
    core_layers: int = fixed(1)
    layers: int = fixed(2)
    sharing: Literal["all"] = fixed("all")
    epsilon: Epsilon = fixed(Epsilon(start=0.0, end=0.0))
    exploration: Exploration = fixed(Exploration())

    critic: PartName | None = "shared"
    activation: Activation = "relu"
    layer_norm: bool = True

    blocks: PositiveInt = 1
    """Blocks of attention in the encoder, and in the decoder."""


class COMAConfig(ActorCriticConfig):
    own_reward: float = fixed(0.0)
    normalise_values: bool = fixed(False)
    initial_std: float = fixed(0.5)
    squash: bool = fixed(False)

    activation: Activation = "relu"
    reward: Scaling = Scaling(standardise=True)

    critic: PartName | None = "state"
    """The critic of actions reads the `state`, or is yours as `file.py:Class`."""
    critic_size: PositiveInt = 128
    """The width of the critic's two hidden layers."""
    td_lambda: Fraction = 0.8
    """λ of the critic's TD(λ) targets."""
    target: TargetSettings = TargetSettings(tau=0.1)
    """How the target copy follows the trained one."""

    @field_validator("critic")
    @classmethod
    def _reads_the_state(cls, name: str | None) -> str | None:
        if name != "state" and ":" not in (name or ""):
            raise ValueError("COMA's critic reads the state and the actions. Use `state`, or file.py:Class.")
        return name


class MAA2CConfig(A2CConfig):
    critic: PartName | None = "state"


class IMPALAConfig(ActorCriticConfig):
    takes_any_lag: ClassVar[bool] = True

    lag: NonNegativeInt = 1
    td_lambda: Fraction = 1.0
    """A further factor on V-trace's traces."""
    rho_clip: PositiveFloat = 1.0
    """The bound on the importance weight of a TD error."""
    c_clip: PositiveFloat = 1.0
    """The bound on the importance weight in a trace."""
