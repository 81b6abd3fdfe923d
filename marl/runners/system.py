"""What a recipe hands to a runner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from marl.agents.selector import ActionSelector
from marl.buffers.base import Buffer

if TYPE_CHECKING:
    from marl.learners.updating.updater import Updater
    from marl.networks.base import AgentNetwork

# Their numbers are a part of the seed's entropy, and stay so, so that stored runs repeat.
_FIRST_PURPOSES = ("envs", "exploration", "sampling", "evaluation")


def stream(seed: int, purpose: str, *owner: int) -> np.random.Generator:
    """A run's random numbers for one purpose and owner.

    Entropy ignores trailing zeros, so one of the first purposes gives owner 0 the stream of no owner. Any
    other purpose is spawned by its name, and independent of all others.
    """
    if purpose in _FIRST_PURPOSES:
        return np.random.default_rng([seed, _FIRST_PURPOSES.index(purpose), *owner])
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(*purpose.encode(), 0, *owner)))


@dataclass(frozen=True)
class System:
    """The parts of an algorithm. `explore` is the copy of the agents' network that collects."""

    updater: Updater
    explore: AgentNetwork
    selector: type[ActionSelector]
    buffer: Buffer
