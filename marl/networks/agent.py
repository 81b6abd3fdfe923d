"""What acting, exports and the learner need of the agents' network, whatever it computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import keras
import numpy as np

from marl.batch import Tensor, Tensors
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, Layout


class Function(NamedTuple):
    """A function in plain ops that an actor calls, and that an export holds.

    `inputs` gives the shape and dtype of each input, without the leading axis. No output has an input's name.
    `free` names the further axes that may have any size, with None for those that may not.
    """

    call: Callable[[Tensors], Tensors]
    inputs: Layout
    free: Mapping[str, tuple[str | None, ...]] = {}

    def shape(self, key: str, fixed: Sequence[int]) -> tuple[int | None, ...]:
        """Return the shape of an input or output that is usually `[rows, *fixed]`, with None if free."""
        return None, *(None if name else size for size, name in zip_longest(fixed, self.free.get(key, ())))


class AgentNetwork(keras.layers.Layer):
    """The network that a run trains, copies and exports under the name "agent".

    Attributes:
        about: Says in an export what the leading axis counts.
        meanings: Says in an export what each input and output is.
        memory_size: The width of the hidden state that each agent carries from step to step.
        eager: Whether it acts op by op, for a debugger.
        own_code: The user's classes in it, for messages to name.
    """

    about: str
    meanings: dict[str, str]
    memory_size = 0
    eager = False
    own_code: tuple[str, ...] = ()

    def __init__(self, spec: TeamSpec) -> None:
        super().__init__()
        self.spec = spec
        self.built = True

    def functions(self) -> dict[str, Function]:
        """Return the functions that acting needs, by name."""
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        """Return anything else that acting needs to know, as plain JSON."""
        return {}

    def for_export(self) -> AgentNetwork:
        """Return this network in the form that an export holds."""
        return self

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> AgentNetwork:
        """Resize this network to these numbers of agents and entities. Its `facts` say what forbids that."""
        return self

    def set_progress(self, progress: Tensor) -> None:
        """Record the share of the run that is done."""

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations to the running statistics."""
        raise NotImplementedError

    def make_valid(self, inputs: Arrays, rng: np.random.Generator) -> None:
        """Bring any random `inputs` that are ids into their range, in place. Exports are tried on them."""

    def decide(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        """Derive from the scores in `outputs` the results that rounding could flip, such as actions."""
        return {}
