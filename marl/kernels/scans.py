"""The recursion behind returns, in plain ops."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor


def discounted_sum(terms: Tensor, factors: Tensor) -> Tensor:
    """Solve `y[t] = terms[t] + factors[t] * y[t + 1]`, in log T passes over the whole batch."""
    steps = tf.shape(terms)[1]
    # With the last factor 0, a span that reaches past the end adds nothing, whatever it reads there.
    last_zero = tf.pad(factors[:, :-1], [[0, 0], [0, 1]] + [[0, 0]] * (factors.shape.rank - 2))
    factors = tf.broadcast_to(last_zero, tf.shape(terms))

    def double(span: Tensor, terms: Tensor, factors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ahead = tf.minimum(tf.range(steps) + span, steps - 1)
        return (
            span * 2,
            terms + factors * tf.gather(terms, ahead, axis=1),
            factors * tf.gather(factors, ahead, axis=1),
        )

    start = (tf.constant(1), tf.stop_gradient(terms), tf.stop_gradient(factors))
    shapes = (tf.TensorShape([]), *[tf.TensorShape([None] * terms.shape.rank)] * 2)
    return tf.ensure_shape(
        tf.while_loop(lambda span, *_: span < steps, double, start, shapes)[1], terms.shape
    )
