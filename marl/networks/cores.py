"""Recurrent cores. Each keeps its state in one flat vector, and has a fused and a plain form."""

from __future__ import annotations

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.gru import GRUWeights, fused_gru, gru_step, scanned_gru
from marl.kernels.packing import Packing


class Core(keras.layers.Layer):
    """A recurrent layer whose output is the first `units` values of its state."""

    def __init__(self, units: int, state_size: int) -> None:
        super().__init__()
        self.units, self.state_size = units, state_size
        self.built = True

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        """The next state `[R, state_size]`, in plain ops."""
        raise NotImplementedError

    def unroll(self, x: Tensor, start: Tensor, packing: Packing, training: bool) -> Tensor:
        """Outputs `[R, N, H]` for packed inputs `[R, N, D]`, from `start [B, N, state_size]`."""
        sequences = packing.to_time_major(x)
        shape = [packing.steps, packing.rows, x.shape[1], self.units]
        outputs = self._scan(
            tf.reshape(sequences, [packing.steps, packing.rows * x.shape[1], x.shape[2]]),
            tf.reshape(start, [packing.rows * x.shape[1], self.state_size]),
            packing.tight,
            training,
        )
        return packing.from_time_major(tf.reshape(outputs, shape))

    def _scan(self, x: Tensor, start: Tensor, fused: bool, training: bool) -> Tensor:
        return tf.scan(lambda state, x: tf.ensure_shape(self.step(x, state), start.shape), x, start)[
            ..., : self.units
        ]


class GRU(Core):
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
        return gru_step(x, state, self._tensors())

    def unroll(self, x: Tensor, start: Tensor, packing: Packing, training: bool) -> Tensor:
        if not packing.tight:
            return super().unroll(x, start, packing, training)
        _, agents, width = x.shape
        rows, start = tf.reshape(x, [-1, width]), tf.reshape(start, [-1, self.units])
        states = fused_gru(rows, start, packing.sizes * agents, self._tensors(), training)
        return tf.reshape(states, [-1, agents, self.units])

    def _scan(self, x: Tensor, start: Tensor, fused: bool, training: bool) -> Tensor:
        return scanned_gru(x, start, self._tensors(), training)


class LSTM(Core):
    """State `[h, c]`; gates in the order input, cell, forget, output, as in `BlockLSTM`.

    `BlockLSTMV2` orders them otherwise, and the gradient that TensorFlow registers for it is wrong.
    """

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__(units, 2 * units)
        self.kernel = self.add_weight(shape=(inputs + units, 4 * units), initializer="glorot_uniform")
        self.bias = self.add_weight(shape=(4 * units,), initializer="zeros")
        self.bias.assign(tf.repeat([0.0, 0.0, 1.0, 0.0], units))  # start by remembering

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        h, c = tf.split(state, 2, axis=1)
        i, g, f, o = tf.split(tf.concat([x, h], 1) @ self.kernel.value + self.bias.value, 4, axis=1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        return tf.concat([tf.sigmoid(o) * tf.tanh(c), c], 1)

    def _scan(self, x: Tensor, start: Tensor, fused: bool, training: bool) -> Tensor:
        if not fused:
            return super()._scan(x, start, fused, training)
        h, c = tf.split(start, 2, axis=1)
        no_peephole = dict.fromkeys(("wci", "wcf", "wco"), tf.zeros([self.units]))
        steps = tf.shape(x, tf.int64)[0]
        return tf.raw_ops.BlockLSTM(
            seq_len_max=steps,
            x=x,
            cs_prev=c,
            h_prev=h,
            w=self.kernel.value,
            b=self.bias.value,
            forget_bias=0.0,
            cell_clip=-1.0,
            **no_peephole,
        ).h
