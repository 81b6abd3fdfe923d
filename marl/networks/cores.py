"""Recurrent cells. Each keeps its state in one flat vector, and unrolls on the active backend."""

from __future__ import annotations

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.backend import active_backend
from marl.kernels.gru import GRUWeights
from marl.kernels.lstm import LSTMWeights, lstm_step
from marl.kernels.packing import Packing


class Cell(keras.layers.Layer):
    """A recurrent layer whose output is the first `units` values of its state."""

    def __init__(self, units: int, state_size: int) -> None:
        super().__init__()
        self.units = units
        self.state_size = state_size
        self.built = True

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        """Compute the next state `[R, state_size]`."""
        raise NotImplementedError

    def unroll(self, x: Tensor, start: Tensor, packing: Packing, training: bool) -> Tensor:
        """Compute the outputs `[R, N, H]` for packed inputs `[R, N, D]`, from `start [B, N, state_size]`."""
        raise NotImplementedError


class GRUCell(Cell):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__(units, units)
        self.gates_kernel = self.add_weight(shape=(inputs + units, 2 * units), initializer="glorot_uniform")
        self.candidate_kernel = self.add_weight(shape=(inputs + units, units), initializer="glorot_uniform")
        self.gates_bias = self.add_weight(shape=(2 * units,), initializer="zeros")
        self.candidate_bias = self.add_weight(shape=(units,), initializer="zeros")

    def _tensors(self) -> GRUWeights:
        variables = (self.gates_kernel, self.candidate_kernel, self.gates_bias, self.candidate_bias)
        return GRUWeights(*(tf.convert_to_tensor(variable.value) for variable in variables))

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        return active_backend().gru_step(x, state, self._tensors())

    def unroll(self, x: Tensor, start: Tensor, packing: Packing, training: bool) -> Tensor:
        return active_backend().gru(x, start, self._tensors(), packing, training)


class LSTMCell(Cell):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__(units, 2 * units)
        self.kernel = self.add_weight(shape=(inputs + units, 4 * units), initializer="glorot_uniform")
        self.bias = self.add_weight(shape=(4 * units,), initializer="zeros")
        self.bias.assign(tf.repeat([0.0, 0.0, 1.0, 0.0], units))  # start by remembering

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        return lstm_step(x, state, LSTMWeights(self.kernel.value, self.bias.value))

    def unroll(self, x: Tensor, start: Tensor, packing: Packing, training: bool) -> Tensor:
        return active_backend().lstm(x, start, LSTMWeights(self.kernel.value, self.bias.value), packing)
