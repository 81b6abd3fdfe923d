"""The keys and defaults of behaviour cloning."""

from __future__ import annotations

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from marl import InputError
from marl.learners import (
    Activation,
    CoreName,
    Defaults,
    Fraction,
    Priorities,
    ReplaySettings,
    Scaling,
    fixed,
    follows,
)
from marl_envs import TeamSpec


class BCSettings(ReplaySettings):
    gamma: float = fixed(0.99)
    elapsed: None = fixed(None)
    typical_elapsed: None = fixed(None)
    reward: Scaling = fixed(Scaling())
    priorities: Priorities = fixed(Priorities())
    replay_from: None = fixed(None)
    replay_share: None = fixed(None)
    dataset_time_limit: None = fixed(None)

    core: CoreName = "none"
    activation: Activation = "tanh"
    lr: NonNegativeFloat = 3e-3
    batch_size: PositiveInt = follows(lambda keys: 128 if keys["core"] == "none" else 16)
    initial_std: PositiveFloat = 0.1
    """The standard deviation of continuous actions. It is not learnt, and a warm start inherits it."""
    smoothing: Fraction = 0.03
    """The share of each discrete choice that is spread over all legal ones, so that a warm start explores."""
    squash: bool = False
    """Whether a control is the tanh of the network's output. A warm start takes this from its source."""

    def check(self, team: TeamSpec) -> None:
        super().check(team)
        if not self.dataset:
            raise InputError("bc learns from stored episodes. Set `dataset`; `marl-run collect` writes one.")

    def defaults(self, team: TeamSpec) -> Defaults:
        return super().defaults(team) | ({"window": 1} if self.core == "none" else {})
