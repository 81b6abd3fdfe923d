"""A loss as a learner states it, step by step, and how it is reduced to numbers."""

from __future__ import annotations

import copy
from typing import Any

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.errors import InputError


class Loss:
    """A loss before any mean is taken. `+` adds a tensor, a dict of tensors by name, or another loss.

    Args:
        loss: The loss of each step, `[B, T, ...]`.
        metrics: Numbers `[B, T, n]` whose means are logged, such as the loss's parts.
        errors: How wrong each step `[B, T, n]` was, for prioritised replay.
    """

    def __init__(self, loss: Tensor, metrics: Tensors | None = None, errors: Tensor = None) -> None:
        self.terms: Tensors = {"loss": loss}
        self.metrics = metrics or {}
        self.errors = errors

    @property
    def total(self) -> Tensor:
        """The tensor that it was made with."""
        return next(iter(self.terms.values()))

    def __add__(self, other: Any) -> Loss:
        more = as_loss(other, "extra_loss")
        total = copy.copy(self)
        total.metrics = more.metrics | self.metrics
        total.terms = {"main_loss" if name == "loss" else name: x for name, x in self.terms.items()}
        for name, x in more.terms.items():
            is_taken = name == "loss" or name in total.terms or name in total.metrics
            total.terms[f"{name}_{len(total.terms)}" if is_taken else name] = x
        return total

    __radd__ = __add__

    def means(self, batch: Tensors) -> Tensors:
        """Give the total as "loss", and the mean of each term and metric.

        `batch["weight"]` sums to 1 over a whole minibatch, so the means of its shards add up.
        """
        weight = tf.expand_dims(batch["weight"], -1)
        corrected = weight * batch["importance"][:, None, None] if "importance" in batch else weight
        metrics = {name: _weighted_sum(x, weight) for name, x in self.metrics.items()}
        terms = {name: _weighted_sum(per_step(x, batch, name), corrected) for name, x in self.terms.items()}
        return metrics | terms | {"loss": tf.add_n(list(terms.values()))}

    def sequence_errors(self, batch: Tensors) -> Tensor:
        """Give `[B]`: the mean error over the steps of each sequence that are learnt from."""
        weight = batch["weight"]
        if self.errors is None:
            return tf.zeros(tf.shape(weight)[:1])
        errors = tf.reduce_mean(per_step(self.errors, batch, "loss"), axis=-1)
        return tf.math.divide_no_nan(tf.reduce_sum(weight * errors, 1), tf.reduce_sum(weight, 1))


def as_loss(result: Any, name: str = "loss") -> Loss:
    """Turn what a `loss` method gave into a `Loss`. A lone tensor gets this `name`.

    The size of the first tensor serves as the error for prioritised replay.
    """
    if isinstance(result, Loss):
        return result
    terms = result if isinstance(result, dict) else {name: result}
    if not terms or not all(tf.is_tensor(x) for x in terms.values()):
        raise InputError(
            f"The learner's loss is {type(result).__name__}. Return a tensor [B, T, ...], or a dict of them."
        )
    first = next(iter(terms.values()))
    loss = Loss(first, errors=tf.abs(first))
    loss.terms = dict(terms)
    return loss


def per_step(x: Tensor, batch: Tensors, what: str) -> Tensor:
    """Give `x [B, T, ...]` as `[B, T, n]`. A single number, or a single step, stands for every step."""
    x = tf.cast(x, tf.float32)
    mask = batch["mask"]
    if x.shape.rank == 0:
        return tf.fill(tf.shape(mask), 1.0)[..., None] * x
    if x.shape.rank is None:
        x = tf.reshape(x, [*tf.unstack(tf.shape(mask)), -1])
    if not any(x.shape[:2].is_compatible_with([mask.shape[0], steps]) for steps in (mask.shape[1], 1)):
        raise InputError(
            f"The learner's {what} has shape {list(x.shape)} for {mask.shape[0]} sequences of "
            f"{mask.shape[1]} steps. It must begin with those two axes. Observations and values have one "
            "step more, which `[:, :-1]` cuts off."
        )
    if x.shape.rank == 2:
        return x[..., None]
    return x if x.shape.rank == 3 else tf.reduce_mean(x, axis=list(range(3, x.shape.rank)))


def fitted(x: Tensor, values: Tensor, batch: Tensors, hook: str) -> Tensor:
    """Give what a hook gave as a constant with the last axis of `values [B, T, n]`."""
    x = per_step(x, batch, hook)
    if x.shape[2] not in (1, None, values.shape[2]):
        raise InputError(
            f"The learner's {hook} has {x.shape[2]} numbers a step, for {values.shape[2]} of the values. "
            "The team has one value here, so sum over the agents. `iql` and `ippo` have a value for each."
        )
    return tf.stop_gradient(x if x.shape[2] == values.shape[2] else x + tf.zeros([values.shape[2]]))


def _weighted_sum(x: Tensor, weight: Tensor) -> Tensor:
    """Sum over the steps of `x [B, T, n]`, by `weight [B, T, 1]`, its mean over the last axis."""
    mean = x if x.shape[-1] == 1 else tf.reduce_mean(x, axis=-1, keepdims=True)
    return tf.reduce_sum(mean * weight)
