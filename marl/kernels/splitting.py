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
    count = tf.shape(batch["mask"])[0]
    results = []
    errors = []
    for i in range(parts):
        start = i * count // parts
        size = (i + 1) * count // parts - start
        # With fewer sequences than parts, a part that would be empty borrows one and gives it no weight.
        part = {key: value[start : start + tf.maximum(size, 1)] for key, value in batch.items()}
        part["weight"] *= tf.cast(size > 0, tf.float32)
        *result, part_errors = node(part)
        results.append(result)
        errors.append(part_errors[:size])
    total, metrics = tf.nest.map_structure(lambda *values: tf.add_n(values), *results)
    return total, metrics, tf.concat(errors, 0)
