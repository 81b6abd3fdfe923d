"""What a recipe hands to a runner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from marl.agents.exploration import Explorer
from marl.buffers.base import Buffer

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


@dataclass(frozen=True, kw_only=True)
class System:
    learner: Learner
    explore: TeamNetwork
    explorer: type[Explorer]
    buffer: Buffer
    pace: Pace
