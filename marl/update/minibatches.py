"""How one call's experience is cut into minibatches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import tensorflow as tf

from marl.batch import PER_SEQUENCE, Tensor, Tensors, is_observed
from marl.config.resolved import Epochs


class Minibatches(Protocol):
    """The minibatches of a call, in their order."""

    @property
    def count(self) -> Tensor:
        """How many there are."""

    @property
    def largest(self) -> Tensor:
        """The most sequences in one."""

    @property
    def is_whole(self) -> bool:
        """Whether they are all the same one."""

    def take(self, i: Tensor) -> Tensors:
        """Give minibatch i."""

    def stacked(self, indices: Tensor, size: Tensor) -> Tensors:
        """Give these minibatches as `[K, size, ...]`. A sequence that only fills one up has no weight."""


@dataclass(frozen=True)
class Sampled:
    """Replay's batches for K updates, as `[K, B, ...]`."""

    batches: Tensors
    is_whole = False

    @property
    def count(self) -> Tensor:
        return tf.shape(self.batches["mask"])[0]

    @property
    def largest(self) -> Tensor:
        return tf.shape(self.batches["mask"])[1]

    def take(self, i: Tensor) -> Tensors:
        return {key: tf.gather(x, i) for key, x in self.batches.items()}

    def stacked(self, indices: Tensor, size: Tensor) -> Tensors:
        return self.take(indices)


@dataclass(frozen=True)
class Shuffled:
    """Epochs over fresh experience.

    Attributes:
        data: All the sequences.
        order: Their indices, epoch after epoch.
        bounds: `[count + 1]`. Minibatch i holds those from place `bounds[i]` to `bounds[i + 1]` of the order.
        is_whole: Whether each minibatch is all of the data, which then needs no gathering.
        size: The size that each minibatch is filled up to, if any.
    """

    data: Tensors
    order: Tensor
    bounds: Tensor
    is_whole: bool
    size: int | None = None

    @property
    def count(self) -> Tensor:
        return tf.size(self.bounds) - 1

    @property
    def largest(self) -> Tensor:
        return tf.reduce_max(self.bounds[1:] - self.bounds[:-1])

    def take(self, i: Tensor) -> Tensors:
        if self.is_whole:
            return self.data
        if self.size:
            return self.stacked(i, self.size)
        chosen = self.order[self.bounds[i] : self.bounds[i + 1]]
        return {key: tf.gather(x, chosen) for key, x in self.data.items()}

    def stacked(self, indices: Tensor, size: Tensor) -> Tensors:
        starts = tf.gather(self.bounds, indices)[..., None]
        counts = tf.gather(self.bounds, indices + 1)[..., None] - starts
        places = tf.range(size)
        chosen = tf.gather(self.order, starts + places % counts)
        stacked = {key: tf.gather(x, chosen) for key, x in self.data.items()}
        return stacked | {"weight": stacked["weight"] * tf.cast(places < counts, tf.float32)[..., None]}


def shuffled(batch: Tensors, plan: Epochs, seed: Tensor, size: int | None = None) -> Shuffled:
    """Cut fresh experience into minibatches of at most `size`, in a new order for each epoch."""
    if plan.by_step:
        batch = single_steps(batch)
    total = tf.shape(batch["mask"])[0]
    per_epoch = tf.minimum(plan.minibatches, total)
    bounds = tf.range(plan.epochs * per_epoch + 1, dtype=tf.int64) * tf.cast(total, tf.int64)
    bounds = tf.cast(bounds // tf.cast(per_epoch, tf.int64), tf.int32)
    if plan.minibatches > 1:
        orders = tf.argsort(tf.random.stateless_uniform([plan.epochs, total], seed), stable=True)
        return Shuffled(batch, tf.reshape(orders, [-1]), bounds, is_whole=False, size=size)
    in_order = Shuffled(batch, tf.tile(tf.range(total), [plan.epochs]), bounds, is_whole=False, size=size)
    return replace(in_order, data=in_order.take(0) if size else batch, is_whole=True)


def single_steps(batch: Tensors) -> Tensors:
    """Make each real step a sequence of its own, with the observation that followed it."""
    places = tf.where(batch["mask"])[:, None]
    pairs = places + tf.constant([[0, 0], [0, 1]], tf.int64)
    steps = {key: x for key, x in batch.items() if key not in PER_SEQUENCE}
    return {key: tf.gather_nd(x, pairs if is_observed(key) else places) for key, x in steps.items()}
