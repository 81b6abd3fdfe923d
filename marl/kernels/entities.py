"""Lists of entities in plain ops: which of them are there, and their weighted means."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor


def presence(entities: Tensor) -> Tensor:
    """Give `[...]`: 0 for those of the `entities [..., F]` that are all zeros, and 1 for the others."""
    return tf.sign(tf.reduce_max(tf.abs(entities), axis=-1))


def masked_softmax(logits: Tensor, present: Tensor) -> Tensor:
    """Take a softmax over the last axis that gives no weight where `present` is 0, even if all are."""
    return tf.nn.softmax(logits - 1e9 * (1 - present)) * present


def pool(x: Tensor, present: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
    """Take a weighted mean of `x [..., K, D]` for each head. The logits are `x` times `kernel [D, heads]`.

    Returns:
        The means side by side, `[..., heads * D]`, and the weights `[..., heads, K]`.
    """
    weights = masked_softmax(tf.linalg.matrix_transpose(x @ kernel), present[..., None, :])
    return tf.concat(tf.unstack(weights @ x, axis=-2), axis=-1), weights
