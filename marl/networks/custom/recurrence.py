"""How a network's recurrent layers reach their hidden states, so that the same `call` acts and learns.

The layers take their slices of the agents' memory in the order in which they are called.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf

from marl.batch import Tensor
from marl.errors import InputError
from marl.kernels.packing import Packing
from marl.networks.cores import Core
from marl.networks.groups import merge_leading, split_leading


class Recurrence:
    """One call of a network from a blank memory.

    Attributes:
        used: The width of the memory that the layers have taken so far.
    """

    def __init__(self) -> None:
        self.used = 0

    def run(self, core: Core, x: Tensor) -> Tensor:
        """The outputs `[R, N, H]` of the next recurrent layer, for its inputs `[R, N, D]`."""
        rows = merge_leading(x)
        state = core.step(rows, tf.zeros([tf.shape(rows)[0], core.state_size]))
        self.used += core.state_size
        return split_leading(state[:, : core.units], x)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    def _next_slice(self, memory: Tensor, core: Core) -> Tensor:
        self.used += core.state_size
        return memory[..., self.used - core.state_size : self.used]


class OneStep(Recurrence):
    """One step of acting from `memory [E, N, M]`. `states` collects the slices of the next memory."""

    def __init__(self, memory: Tensor) -> None:
        super().__init__()
        self._memory = memory
        self.states: list[Tensor] = []

    def run(self, core: Core, x: Tensor) -> Tensor:
        state = core.step(merge_leading(x), merge_leading(self._next_slice(self._memory, core)))
        self.states.append(split_leading(state, x))
        return self.states[-1][..., : core.units]


class Sequences(Recurrence):
    """All the packed steps of a batch, from `memory [B, N, M]`."""

    def __init__(self, memory: Tensor, packing: Packing, training: bool) -> None:
        super().__init__()
        self._memory, self._packing, self._training = memory, packing, training

    def run(self, core: Core, x: Tensor) -> Tensor:
        return core.unroll(x, self._next_slice(self._memory, core), self._packing, self._training)


_ACTIVE: ContextVar[Recurrence | None] = ContextVar("recurrence", default=None)


def run_core(core: Core, x: Tensor, alive: Tensor) -> Tensor:
    """Run a recurrent layer of the network that is being called."""
    recurrence = _ACTIVE.get()
    if recurrence is None:
        raise InputError(
            "A GRU or LSTM works only inside the agents' network, whose hidden state is carried while "
            "acting. A critic can read `inputs.hidden` for what the agents remember."
        )
    if not x.shape[:-1].is_compatible_with(alive.shape):
        raise InputError(
            f"A GRU or LSTM takes one vector for each agent, [..., N, D], and was given {list(x.shape)}."
        )
    return recurrence.run(core, tf.ensure_shape(x, [*alive.shape, None]))
