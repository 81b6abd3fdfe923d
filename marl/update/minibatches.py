"""How one call's experience is cut into minibatches."""

from __future__ import annotations

from dataclasses import dataclass

import tensorflow as tf

from marl.batch import PER_SEQUENCE, Tensor, Tensors, is_observed
from marl.config.resolved import Epochs


@dataclass(frozen=True)
class Minibatches:
    """The minibatches of a call, in their order.

    Attributes:
        data: All the sequences.
        order: The sequences' indices, epoch after epoch. Without it they are taken as they lie.
        bounds: `[count + 1]`. Minibatch i holds the sequences from place `bounds[i]` to `bounds[i + 1]`.
    """

    data: Tensors
    order: Tensor | None
    bounds: Tensor

    @property
    def count(self) -> Tensor:
        return tf.size(self.bounds) - 1

    def take(self, i: Tensor) -> Tensors:
        """Give minibatch i."""
        start = self.bounds[i]
        stop = self.bounds[i + 1]
        if self.order is None:
            return {key: x[start:stop] for key, x in self.data.items()}
        chosen = self.order[start:stop]
        return {key: tf.gather(x, chosen) for key, x in self.data.items()}

    def stacked(self, indices: Tensor, size: Tensor) -> Tensors:
        """Give these minibatches as `[K, size, ...]`. A sequence that only fills one up has no weight."""
        starts = tf.gather(self.bounds, indices)[:, None]
        stops = tf.gather(self.bounds, indices + 1)[:, None]
        places = starts + tf.range(size)
        chosen = tf.minimum(places, stops - 1)
        if self.order is not None:
            chosen = tf.gather(self.order, chosen)
        stacked = {key: tf.gather(x, chosen) for key, x in self.data.items()}
        return stacked | {"weight": stacked["weight"] * tf.cast(places < stops, tf.float32)[..., None]}


def in_order(batches: Tensors, count: Tensor) -> Minibatches:
    """Cut replay's samples for `count` updates into their equal shares."""
    size = tf.shape(batches["mask"])[0] // count
    return Minibatches(batches, None, tf.range(count + 1) * size)


def shuffled(batch: Tensors, plan: Epochs, seed: Tensor) -> Minibatches:
    """Cut fresh experience into minibatches, in a new order for each epoch."""
    if plan.by_step:
        batch = single_steps(batch)
    size = tf.shape(batch["mask"])[0]
    per_epoch = tf.minimum(plan.minibatches, size)
    bounds = tf.range(plan.epochs * per_epoch + 1, dtype=tf.int64) * tf.cast(size, tf.int64)
    bounds = tf.cast(bounds // tf.cast(per_epoch, tf.int64), tf.int32)
    if plan.minibatches == 1:
        return Whole(batch, tf.tile(tf.range(size), [plan.epochs]), bounds)
    orders = tf.argsort(tf.random.stateless_uniform([plan.epochs, size], seed), stable=True)
    return Minibatches(batch, tf.reshape(orders, [-1]), bounds)


class Whole(Minibatches):
    """Epochs of one minibatch, which need no gathering."""

    def take(self, i: Tensor) -> Tensors:
        return self.data


def single_steps(batch: Tensors) -> Tensors:
    """Make each real step a sequence of its own, with the observation that followed it."""
    places = tf.where(batch["mask"])[:, None]
    pairs = places + tf.constant([[0, 0], [0, 1]], tf.int64)
    steps = {key: x for key, x in batch.items() if key not in PER_SEQUENCE}
    return {key: tf.gather_nd(x, pairs if is_observed(key) else places) for key, x in steps.items()}
