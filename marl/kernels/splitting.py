"""Compute one minibatch's gradients in shards, side by side on a CPU's cores."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.kernels.compiled import one_thread

Result = tuple[list[Tensor], Tensors, Tensor]  # gradients, metrics, and each sequence's error
Gradients = Callable[[Tensors], Result]


def on_one_thread(function: Callable[..., Any], wanted: bool = True) -> Callable[..., Any]:
    """Wrap `function` as one node of the calling graph, which runs start to end on one thread."""
    if not wanted:
        return function
    node = tf.function(function, autograph=False, experimental_attributes={"_noinline": True})

    def call(*arguments: Any) -> Any:
        with one_thread():
            return node(*arguments)

    return call


def sum_over_parts(gradients: Gradients, batch: Tensors, parts: int) -> Result:
    """Split the sequences into `parts` shards, one to a thread, and sum the results in a fixed order.

    A recurrent update is a long chain of small products, which gain nothing from more threads each.
    """
    if parts == 1:
        return gradients(batch)
    node = on_one_thread(gradients)
    count = batch["mask"].shape[0]
    if count and count % parts == 0:  # the shards then keep their fixed shapes, which saves many ops
        split = {key: tf.split(value, parts) for key, value in batch.items()}
        results = [node({key: shards[i] for key, shards in split.items()}) for i in range(parts)]
    else:
        results = [_of_part(node, batch, i, parts) for i in range(parts)]
    total, metrics = tf.nest.map_structure(lambda *values: tf.add_n(values), *(x[:2] for x in results))
    return total, metrics, tf.concat([errors for *_, errors in results], 0)


def _of_part(gradients: Gradients, batch: Tensors, i: int, parts: int) -> Result:
    """Compute shard i's gradients. One that would be empty borrows a sequence, and gives it no weight."""
    count = tf.shape(batch["mask"])[0]
    start = i * count // parts
    size = (i + 1) * count // parts - start
    stop = start + tf.maximum(size, 1)
    part = {key: value[start:stop] for key, value in batch.items()}
    part["weight"] *= tf.cast(size > 0, tf.float32)
    own, metrics, errors = gradients(part)
    return own, metrics, errors[:size]
