"""A GRU in two forms with the same weights: plain ops, and a fused loop for CPUs.

    r, u = sigmoid([x, h] W_gates + b_gates)
    c = tanh([x, r h] W_candidate + b_candidate)
    h' = u h + (1 - u) c

The reset gate comes before the product (Cho et al. 2014), as in TensorFlow's `GRUBlockCell`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from marl.batch import Tensor


class GRUWeights(NamedTuple):
    w_ru: Tensor
    w_c: Tensor
    b_ru: Tensor
    b_c: Tensor


def gru_step(x: Tensor, h: Tensor, weights: GRUWeights) -> Tensor:
    """Compute the next state from `x [R, D]` and `h [R, H]`, in plain ops."""
    r, u = tf.split(tf.sigmoid(tf.concat([x, h], 1) @ weights.w_ru + weights.b_ru), 2, axis=1)
    c = tf.tanh(tf.concat([x, r * h], 1) @ weights.w_c + weights.b_c)
    return c + u * (h - c)


def scanned_gru(x: Tensor, start: Tensor, weights: GRUWeights, training: bool) -> Tensor:
    """Compute the states `[T, R, H]` after each of the inputs `x [T, R, D]`, in plain ops.

    Only the products with the state are left in the loop. `start [R, H]` gets no gradient.
    """
    width = x.shape[2]
    units = start.shape[1]
    rows = tf.reshape(x, [-1, width])
    steps, count, _ = tf.unstack(tf.shape(x))
    kernel = tf.concat([weights.w_ru, weights.w_c], 1)
    inputs = rows @ kernel[:width] + tf.concat([weights.b_ru, weights.b_c], 0)
    inputs = tf.reshape(inputs, [steps, count, 3 * units])

    def forward(inputs: Tensor, u_ru: Tensor, u_c: Tensor, keep: bool = True) -> tuple[Tensor, ...]:
        def step(last: tuple[Tensor, ...], given: Tensor) -> tuple[Tensor, ...]:
            h = last[0]
            gates = tf.sigmoid(given[:, : 2 * units] + h @ u_ru)
            c = tf.tanh(given[:, 2 * units :] + (gates[:, :units] * h) @ u_c)
            return (c + gates[:, units:] * (h - c), gates, c)[: len(last)]

        return tf.scan(step, inputs, (start, tf.tile(start, [1, 2]), start)[: 3 if keep else 1])

    @tf.custom_gradient
    def differentiable(inputs: Tensor, u_ru: Tensor, u_c: Tensor) -> tuple[Tensor, Callable[..., Any]]:
        states, gates, candidates = forward(inputs, u_ru, u_c)

        def backward(d_states: Tensor) -> list[Tensor]:
            before = tf.concat([start[None], states[:-1]], 0)
            back_ru = tf.transpose(u_ru)
            back_c = tf.transpose(u_c)

            def step(last: tuple[Tensor, ...], given: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
                d_h = last[0] + given[0]
                h, gates, c = given[1:]
                r = gates[:, :units]
                u = gates[:, units:]
                d_c = d_h * (1 - u) * (1 - c * c)
                d_rh = d_c @ back_c
                d_ru = tf.concat([d_rh * h, d_h * (h - c)], 1) * gates * (1 - gates)
                return d_h * u + d_rh * r + d_ru @ back_ru, d_ru, d_c

            zeros = tf.zeros_like(start)
            given = (tf.convert_to_tensor(d_states), before, gates, candidates)
            _, d_ru, d_c = tf.scan(step, given, (zeros, tf.tile(zeros, [1, 2]), zeros), reverse=True)
            products = [
                tf.matmul(tf.reshape(h, [-1, units]), tf.reshape(d, [-1, d.shape[2]]), transpose_a=True)
                for h, d in ((before, d_ru), (before * gates[..., :units], d_c))
            ]
            return [tf.concat([d_ru, d_c], 2), *products]

        return states, backward

    recurrent = weights.w_ru[width:], weights.w_c[width:]
    return differentiable(inputs, *recurrent) if training else forward(inputs, *recurrent, keep=False)[0]


def fused_gru(x: Tensor, start: Tensor, sizes: Tensor, weights: GRUWeights, training: bool) -> Tensor:
    """Compute the states `[R, H]` after each of the tightly packed inputs `x [R, D]`.

    `sizes[t]` rows belong to time t, and `start [sizes[0], H]` is the state before the first, which
    gets no gradient. Without `training` nothing is kept for a backward pass.
    """
    if not training:
        return _forward(x, start, sizes, weights, keep=False)[0].concat()

    @tf.custom_gradient
    def differentiable(x: Tensor, *weights: Tensor) -> tuple[Tensor, Callable[..., Any]]:
        states, *kept = _forward(x, start, sizes, GRUWeights(*weights), keep=True)
        return states.concat(), lambda d: _backward(
            tf.convert_to_tensor(d), x, sizes, GRUWeights(*weights), kept
        )

    return differentiable(x, *weights)


Arrays = list[tf.TensorArray]


def _array(sizes: Tensor, width: int) -> tf.TensorArray:
    return tf.TensorArray(
        tf.float32, tf.size(sizes), element_shape=[None, width], infer_shape=False, clear_after_read=False
    )


def _slices(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Precompute `tf.slice`'s arguments for each time step: inside the loops every small op counts."""
    zeros = tf.zeros_like(sizes)
    begins = tf.stack([tf.cumsum(sizes, exclusive=True), zeros], 1)
    extents = tf.stack([sizes, zeros - 1], 1)
    return begins, extents


def _forward(x: Tensor, start: Tensor, sizes: Tensor, weights: GRUWeights, keep: bool) -> Arrays:
    steps = tf.size(sizes)
    units = start.shape[1]
    begins, extents = _slices(sizes)

    def step(t: Tensor, h: Tensor, arrays: Arrays) -> tuple[Tensor, Tensor, Arrays]:
        extent = tf.gather(extents, t)
        x_t = tf.slice(x, tf.gather(begins, t), extent)
        h = tf.slice(h, [0, 0], extent)
        r, u, c, new = tf.raw_ops.GRUBlockCell(x=x_t, h_prev=h, **weights._asdict())
        new.set_shape([None, units])
        return t + 1, new, [a.write(t, v) for a, v in zip(arrays, (new, h, r, u, c), strict=False)]

    arrays = [_array(sizes, units) for _ in range(5 if keep else 1)]
    shapes = (tf.TensorShape([]), tf.TensorShape([None, units]), [None] * len(arrays))
    return list(tf.while_loop(lambda t, *_: t < steps, step, (0, start, arrays), shapes)[2])


def _backward(d_states: Tensor, x: Tensor, sizes: Tensor, weights: GRUWeights, kept: Arrays) -> list[Tensor]:
    units = weights.b_c.shape[0]
    begins, extents = _slices(sizes)
    # Sequences that end at t have no gradient from later steps, so the carry grows by rows of zeros.
    growth = (sizes - tf.pad(sizes[1:], [[0, 1]]))[:, None, None] * [[0, 1], [0, 0]]

    def step(t: Tensor, carry: Tensor, arrays: Arrays) -> tuple[Tensor, Tensor, Arrays]:
        begin = tf.gather(begins, t)
        extent = tf.gather(extents, t)
        h, r, u, c = (array.read(t) for array in kept)
        d_h = tf.slice(d_states, begin, extent) + tf.pad(carry, tf.gather(growth, t))
        d_x, carry, d_c, d_ru = tf.raw_ops.GRUBlockCellGrad(
            x=tf.slice(x, begin, extent), h_prev=h, r=r, u=u, c=c, d_h=d_h, **weights._asdict()
        )
        carry.set_shape([None, units])
        return t - 1, carry, [a.write(t, v) for a, v in zip(arrays, (d_x, d_c, d_ru), strict=True)]

    arrays = [_array(sizes, width) for width in (x.shape[1], units, 2 * units)]
    shapes = (tf.TensorShape([]), tf.TensorShape([None, units]), [None] * len(arrays))
    arrays = tf.while_loop(
        lambda t, *_: t >= 0, step, (tf.size(sizes) - 1, tf.zeros([0, units]), arrays), shapes
    )[2]
    d_x, d_c, d_ru, h, r = (array.concat() for array in (*arrays, *kept[:2]))

    def product(state: Tensor, d: Tensor) -> Tensor:
        """Compute a weight's gradient for all steps at once, which is much faster than step by step."""
        return tf.concat([tf.matmul(x, d, transpose_a=True), tf.matmul(state, d, transpose_a=True)], 0)

    biases = [tf.raw_ops.BiasAddGrad(out_backprop=d) for d in (d_ru, d_c)]
    return [d_x, product(h, d_ru), product(r * h, d_c), *biases]
