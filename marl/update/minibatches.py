"""How a round of fresh experience is cut into minibatches."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import PER_SEQUENCE, Tensor, Tensors, is_observed
from marl.config.resolved import Epochs


def shuffled(batch: Tensors, plan: Epochs | None, seed: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensors]]:
    """Give the number of minibatches in all epochs, and a function from an index to that minibatch."""
    assert plan
    if plan.by_step:
        batch = single_steps(batch)
    if plan.minibatches == 1:
        return tf.constant(plan.epochs), lambda i: batch
    size = tf.shape(batch["mask"])[0]
    count = tf.minimum(plan.minibatches, size)
    orders = tf.argsort(tf.random.stateless_uniform([plan.epochs, size], seed), stable=True)

    def minibatch(i: Tensor) -> Tensors:
        place = i % count
        chosen = orders[i // count, place * size // count : (place + 1) * size // count]
        return {key: tf.gather(x, chosen) for key, x in batch.items()}

    return plan.epochs * count, minibatch


def single_steps(batch: Tensors) -> Tensors:
    """Make each real step a sequence of its own, with the observation that followed it."""
    places = tf.where(batch["mask"])[:, None]
    pairs = places + tf.constant([[0, 0], [0, 1]], tf.int64)
    steps = {key: x for key, x in batch.items() if key not in PER_SEQUENCE}
    return {key: tf.gather_nd(x, pairs if is_observed(key) else places) for key, x in steps.items()}
