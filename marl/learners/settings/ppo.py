"""The keys and defaults of PPO and IPPO, MAPPO, HAPPO and MAT."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from marl.learners import (
    Activation,
    Defaults,
    EpochSettings,
    Epsilon,
    Exploration,
    Fraction,
    PartName,
    PolicySettings,
    check_separate_actors,
    fixed,
)
from marl_envs import TeamSpec


class PPOSettings(PolicySettings, EpochSettings):
    suits_xla: ClassVar[bool] = True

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

    def defaults(self, team: TeamSpec) -> Defaults:
        defaults = super().defaults(team)
        if team.n_agents == 1 and not team.obs_images:
            # Once such a task is solved, a larger bonus and the critic's errors let the policy drift off.
            defaults |= {"entropy": 0.001, "gae_lambda": 0.98}
        if self.has_plenty_of_data(team):
            defaults |= {"epochs": 3, "lr": 2e-3}
            defaults |= {"num_envs": 50, "rollout_steps": 25} if team.batched else {}
        if self.starts_from_baseline:
            defaults |= self.round_size(envs=40, steps=40, least_rounds=100)
            defaults |= {"epochs": 4, "lr": 2e-3, "gae_lambda": 0.9}
        return defaults


class MAPPOSettings(PPOSettings):
    critic: PartName | None = "state"


class HAPPOSettings(MAPPOSettings):
    own_reward: float = fixed(0.0)
    sharing: Literal["all", "groups", "none"] = "none"

    def check(self, team: TeamSpec) -> None:
        super().check(team)
        check_separate_actors(self, team, otherwise="mappo")


class MATSettings(PPOSettings):
    suits_xla: ClassVar[bool] = False
    starts: ClassVar[tuple[str, ...]] = ()

    network: Literal["default"] = fixed("default")
    network_args: dict[str, Any] = fixed({})
    core: Literal["none"] = fixed("none")
    core_layers: int = fixed(1)
    layers: int = fixed(2)
    sharing: Literal["all"] = fixed("all")
    squash: bool = fixed(False)
    epsilon: Epsilon = fixed(Epsilon(start=0.0, end=0.0))
    exploration: Exploration = fixed(Exploration())

    critic: PartName | None = "shared"
    activation: Activation = "relu"
    layer_norm: bool = True
    blocks: PositiveInt = 1
    """Blocks of attention in the encoder, and in the decoder."""
