"""Views of a batch. A network runs over whichever observations a view holds."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from marl.batch import PER_SEQUENCE, Batch, Tensor, Tensors, is_observed, kind_of, once
from marl.kernels.backend import packing_of


def real_steps(batch: Tensors) -> Tensor:
    """Return a mask `[B, T, 1]`: 1 for a real step, and 0 for padding."""
    return tf.cast(batch["mask"], tf.float32)[..., None]


def real_observations(batch: Tensors) -> Tensor:
    """Return a mask `[B, t]`: 1 for each real observation, any final one included, and 0 for padding."""
    return tf.cast(packing_of(batch).present(), tf.float32)


def acting(batch: Tensors) -> Tensor:
    """Return a mask `[B, T, N]`: 1 where an agent really chose its action."""
    return tf.cast(at_steps(batch["acting"], batch), tf.float32) * real_steps(batch)


def step_mean(x: Tensor, batch: Tensors) -> Tensor:
    """Average `x [B, T, n]` over the steps that are learnt from."""
    weight = batch["weight"]
    return tf.math.divide_no_nan(tf.reduce_sum(weight * tf.reduce_mean(x, axis=-1)), tf.reduce_sum(weight))


def at_steps(x: Tensor, batch: Tensors) -> Tensor:
    """Cut `x [B, T + 1, ...]` to the T steps in which actions were taken. `[B, T, ...]` stays as it is."""
    mask = batch["mask"]
    if mask.shape[1] is not None and x.shape[1] == mask.shape[1]:
        return x
    if mask.shape[1] == 1:
        return tf.gather(x, [0], axis=1)  # unlike a slice, this states its length while tracing
    return x[:, : tf.shape(mask)[1]]


def without_final(batch: Tensors) -> Tensors:
    """Return the batch without the observation that follows its last step, which only targets need."""

    def cut() -> Tensors:
        return Batch({key: at_steps(x, batch) if is_observed(key) else x for key, x in batch.items()})

    return once(batch, "without_final", cut)


def first_step(batch: Tensors) -> Tensors:
    """Return a batch of each sequence's first step, `[B, 1, ...]`, with no final observation."""

    def cut() -> Tensors:
        return Batch({key: tf.gather(x, [0], axis=1) if _has_steps(key) else x for key, x in batch.items()})

    return once(batch, "first_step", cut)


def last_observation(batch: Tensors) -> Tensors:
    """Return `first_step`, with each sequence's final observation in place of its first."""

    def cut() -> Tensors:
        lengths = tf.reduce_sum(tf.cast(batch["mask"], tf.int32), axis=1, keepdims=True)
        last = {key: tf.gather(x, lengths, batch_dims=1) for key, x in batch.items() if is_observed(key)}
        return first_step(batch) | last

    return once(batch, "last_observation", cut)


def of_agents(batch: Tensors, agents: Sequence[int]) -> Tensors:
    """Return the batch of these `agents` alone. One that holds no others stays as it is."""
    n = batch["alive"].shape[2]
    if n == len(agents):
        return batch

    def cut(key: str, x: Tensor) -> Tensor:
        axis = 1 if key in PER_SEQUENCE else 2
        has_agents = kind_of(key) != "state" and x.shape.rank > axis and x.shape[axis] == n
        return tf.gather(x, agents, axis=axis) if has_agents else x

    return once(batch, ("of_agents", *agents), lambda: Batch({key: cut(key, x) for key, x in batch.items()}))


def _has_steps(key: str) -> bool:
    return key not in PER_SEQUENCE and key != "seed"
