"""How the sequences given to one call of `Updater.update` become gradient steps."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import PER_SEQUENCE, Tensor, Tensors, is_observed
from marl.config.resolved import Epochs

Pick = Callable[[Tensor], Tensors]


def in_order(batch: Tensors, count: Tensor) -> tuple[Tensor, Pick]:
    """`count` equal runs of sequences: replay samples for that many updates."""
    size = tf.shape(batch["mask"])[0] // count
    return count, lambda i: {key: value[i * size : (i + 1) * size] for key, value in batch.items()}


def shuffled(batch: Tensors, passes: Epochs, seed: Tensor) -> tuple[Tensor, Pick]:
    """Passes over fresh experience. Single steps no longer know what followed, so their targets are ready."""
    if passes.by_step:
        places = tf.where(batch["mask"])
        pairs = tf.stack([places, places + tf.constant([0, 1], tf.int64)], axis=1)
        batch = {
            key: tf.gather_nd(x, pairs)
            if passes.keep_next and is_observed(key)
            else tf.gather_nd(x, places)[:, None]
            for key, x in batch.items()
            if key not in PER_SEQUENCE
        }
    if passes.minibatches == 1:
        return tf.constant(passes.epochs), lambda i: batch
    size = tf.shape(batch["mask"])[0]
    count = tf.minimum(passes.minibatches, size)
    orders = tf.argsort(tf.random.stateless_uniform([passes.epochs, size], seed), stable=True)

    def pick(i: Tensor) -> Tensors:
        part = i % count
        chosen = orders[i // count, part * size // count : (part + 1) * size // count]
        return {key: tf.gather(value, chosen) for key, value in batch.items()}

    return passes.epochs * count, pick
