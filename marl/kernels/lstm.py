"""An LSTM in two forms with the same weights: plain ops, and TensorFlow's fused sequence op.

The state is `[h, c]`, and the gates are in the order input, cell, forget, output, as in `BlockLSTM`.
`BlockLSTMV2` orders them otherwise, and the gradient that TensorFlow registers for it is wrong.
"""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from marl.batch import Tensor


class LSTMWeights(NamedTuple):
    w: Tensor  # [D + H, 4H]
    b: Tensor  # [4H]


def lstm_step(x: Tensor, state: Tensor, weights: LSTMWeights) -> Tensor:
    """Compute the next state `[R, 2H]`, in plain ops."""
    h, c = tf.split(state, 2, axis=1)
    i, g, f, o = tf.split(tf.concat([x, h], 1) @ weights.w + weights.b, 4, axis=1)
    c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
    return tf.concat([tf.sigmoid(o) * tf.tanh(c), c], 1)


def scanned_lstm(x: Tensor, start: Tensor, weights: LSTMWeights) -> Tensor:
    """Compute the outputs `[T, R, H]` after each of the inputs `x [T, R, D]`, in plain ops."""
    states = tf.scan(lambda state, x: tf.ensure_shape(lstm_step(x, state, weights), start.shape), x, start)
    return states[..., : start.shape[1] // 2]


def fused_lstm(x: Tensor, start: Tensor, weights: LSTMWeights) -> Tensor:
    """Compute what `scanned_lstm` does, in one fused op."""
    h, c = tf.split(start, 2, axis=1)
    plain = dict.fromkeys(("wci", "wcf", "wco"), tf.zeros([h.shape[1]])) | {"forget_bias": 0, "cell_clip": -1}
    steps = tf.shape(x, tf.int64)[0]
    return tf.raw_ops.BlockLSTM(seq_len_max=steps, x=x, cs_prev=c, h_prev=h, **weights._asdict(), **plain).h
