"""Recurrent layers, and how they reach their hidden states, so that the same `call` acts and learns.

The layers take their slices of the agents' hidden state in the order in which they are called.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ClassVar

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.errors import InputError
from marl.kernels.packing import Packing
from marl.networks.base import NetworkInputs
from marl.networks.cores import Cell, GRUCell, LSTMCell
from marl.networks.groups import merge_leading, split_leading


class Recurrence:
    """Runs the recurrent layers in one call of a network, from a hidden state of zeros.

    Attributes:
        used: The width of the hidden state that the layers have taken so far.
    """

    def __init__(self) -> None:
        self.used = 0

    def run(self, cell: Cell, x: Tensor) -> Tensor:
        """Return the outputs `[R, N, H]` of the next recurrent layer, for its inputs `[R, N, D]`."""
        rows = merge_leading(x)
        state = cell.step(rows, tf.zeros([tf.shape(rows)[0], cell.state_size]))
        self.used += cell.state_size
        return split_leading(state[:, : cell.units], x)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the source of hidden states for the recurrent layers that this thread calls."""
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    def _next_slice(self, memory: Tensor, cell: Cell) -> Tensor:
        start = self.used
        self.used += cell.state_size
        return memory if cell.state_size == memory.shape[-1] else memory[..., start : self.used]


class OneStep(Recurrence):
    """Runs one step of acting from `memory [E, N, M]`. `states` collects the slices of the next one."""

    def __init__(self, memory: Tensor) -> None:
        super().__init__()
        self._memory = memory
        self.states: list[Tensor] = []

    def run(self, cell: Cell, x: Tensor) -> Tensor:
        before = merge_leading(self._next_slice(self._memory, cell))
        state = split_leading(cell.step(merge_leading(x), before), x)
        self.states.append(state)
        return state if cell.units == cell.state_size else state[..., : cell.units]


class Sequences(Recurrence):
    """Runs all the packed steps of a batch, from `memory [B, N, M]`."""

    def __init__(self, memory: Tensor, packing: Packing, training: bool) -> None:
        super().__init__()
        self._memory = memory
        self._packing = packing
        self._training = training

    def run(self, cell: Cell, x: Tensor) -> Tensor:
        return cell.unroll(x, self._next_slice(self._memory, cell), self._packing, self._training)


_ACTIVE: ContextVar[Recurrence | None] = ContextVar("recurrence", default=None)


class _Recurrent(keras.layers.Layer):
    _cell: ClassVar[type[GRUCell | LSTMCell]]

    def __init__(self, units: int) -> None:
        super().__init__()
        self.units = units

    def build(self, x_shape: tuple[int, ...]) -> None:
        self.core = self._cell(x_shape[-1], self.units)

    def call(self, x: Tensor, inputs: NetworkInputs) -> Tensor:
        recurrence = _ACTIVE.get()
        if recurrence is None:
            raise InputError(
                "A GRU or LSTM works only inside the agents' network, whose hidden state is carried while "
                "acting. A critic can read `inputs.hidden` for what the agents remember."
            )
        if not x.shape[:-1].is_compatible_with(inputs.alive.shape):
            raise InputError(
                f"A GRU or LSTM takes one vector for each agent, [..., N, D], and was given {list(x.shape)}."
            )
        x.set_shape([*inputs.alive.shape, None])
        return recurrence.run(self.core, x)


class GRU(_Recurrent):
    """A GRU over each agent's steps. The toolkit carries its hidden state, and clears it between episodes.

    `GRU(units)(x, inputs)` maps `x [..., N, D]` to `[..., N, units]`.
    """

    _cell = GRUCell


class LSTM(_Recurrent):
    """An LSTM over each agent's steps, which is used as `GRU` is."""

    _cell = LSTMCell
