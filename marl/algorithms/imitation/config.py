"""The settings of behaviour cloning."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from marl.config.base import fixed, follows
from marl.config.keys import Activation
from marl.config.replay import DatasetSettings, ReplayConfig
from marl.config.sections import Fraction, ObservationScaling, Priorities, Scaling
from marl.errors import InputError
from marl_envs import TeamSpec


class BCConfig(DatasetSettings, ReplayConfig):
    gamma: float = fixed(0.99)
    reward: Scaling = fixed(Scaling())
    priorities: Priorities = fixed(Priorities())
    dataset_time_limit: None = fixed(None)

    core: Literal["gru", "lstm", "none"] = "none"
    activation: Activation = "tanh"
    obs: ObservationScaling = ObservationScaling(standardise=True)
    lr: NonNegativeFloat = 3e-3
    batch_size: PositiveInt = follows(lambda keys: 128 if keys["core"] == "none" else 16)

    initial_std: PositiveFloat = 0.1
    """The standard deviation of continuous actions. It is not learnt, and a warm start inherits it."""
    smoothing: Fraction = 0.03
    """The share of each discrete choice that is spread over all legal ones, so that a warm start explores."""
    squash: bool = False
    """Whether a control is the tanh of the network's output. A warm start takes this from its source."""

    def resolved(self, spec: TeamSpec) -> Self:
        if not self.dataset:
            raise InputError("bc learns from stored episodes. Set `dataset`; `marl-run collect` writes one.")
        return ReplayConfig.resolved(self.filled(window=1 if self.core == "none" else None), spec)
