"""What a recipe hands to a runner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from marl.agents.exploration import Explorer
from marl.buffers.base import Buffer
from marl.config.common import Config
from marl.config.on_policy import OnPolicyConfig
from marl.config.replay import ReplayConfig

if TYPE_CHECKING:
    from marl.learners.base import Learner
    from marl.networks.team import TeamNetwork

_STREAMS = ("envs", "exploration", "sampling", "evaluation")


def stream(seed: int, purpose: str, *owner: int) -> np.random.Generator:
    """A run's random numbers for one purpose and owner, independent of all others."""
    return np.random.default_rng([seed, _STREAMS.index(purpose), *owner])


@dataclass(frozen=True, kw_only=True)
class Pace:
    """When the learner works.

    Attributes:
        row_steps: The most steps in a row of experience.
        steps_per_update: For replay. Without it, each round's experience makes one update.
        warmup_steps: Steps before replay is first sampled.
        lag: The rounds by which acting trails learning. From 1 up, the two run at the same time.
        any_lag: Whether fresh experience may be of any age, so that remote actors need not keep in step.
    """

    row_steps: int
    steps_per_update: float | None = None
    warmup_steps: int = 0
    lag: int = 0
    any_lag: bool = False

    @classmethod
    def of(cls, config: Config) -> Pace:
        if isinstance(config, ReplayConfig):
            return cls(
                row_steps=config.segment_steps or 0,
                steps_per_update=config.steps_per_update,
                warmup_steps=config.warmup_steps or 0,
                lag=1,
            )
        assert isinstance(config, OnPolicyConfig) and config.rollout_steps
        return cls(
            row_steps=config.rollout_steps, lag=getattr(config, "lag", 0), any_lag=config.takes_any_lag
        )


@dataclass(frozen=True, kw_only=True)
class System:
    learner: Learner
    explore: TeamNetwork
    explorer: type[Explorer]
    buffer: Buffer
    pace: Pace
