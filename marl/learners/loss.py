"""A loss as a learner states it, step by step, and how the updater reduces it to numbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import tensorflow as tf

from marl.batch import Tensor, Tensors


class Term(NamedTuple):
    """One summand of a loss.

    Attributes:
        values: `[B, T, n]`, or another `Loss` whose total stands here.
        weight: Its factor in the total. The term is logged without it.
        unit: What its mean is divided by, if anything.
    """

    values: Tensor
    weight: float = 1.0
    unit: Tensor = None


@dataclass(frozen=True)
class Loss:
    """A loss before any mean is taken.

    Attributes:
        terms: The summands. Each is logged under its name; the name "loss" is taken by their total.
        metrics: Further numbers `[B, T, n]` to log.
        errors: How wrong each step `[B, T, n]` or each sequence `[B]` was, for prioritised replay.
    """

    terms: dict[str, Term]
    metrics: Tensors = field(default_factory=dict)
    errors: Tensor = None

    def means(self, batch: Tensors) -> Tensors:
        """The total as "loss", and the mean of each term and metric."""
        means = {name: step_mean(batch, x) for name, x in self.metrics.items()}
        total = 0.0
        for name, (values, weight, unit) in self.terms.items():
            mean = values.means(batch)["loss"] if isinstance(values, Loss) else step_mean(batch, values, True)
            means[name] = mean if unit is None else mean / unit
            total += weight * means[name]
        return means | {"loss": total}

    def sequence_errors(self, batch: Tensors) -> Tensor:
        """`[B]`: the mean error over the steps of each sequence that are learnt from."""
        weight = batch["weight"]
        if self.errors is None or self.errors.shape.rank == 1:
            return tf.zeros(tf.shape(weight)[:1]) if self.errors is None else self.errors
        summed = tf.reduce_sum(weight * tf.reduce_mean(self.errors, axis=-1), 1)
        return tf.math.divide_no_nan(summed, tf.reduce_sum(weight, 1))


def step_mean(batch: Tensors, x: Tensor, corrected: bool = False) -> Tensor:
    """The mean of `x [B, T, n]` over the steps that are learnt from, and over its last axis.

    The weights sum to 1 over a whole minibatch, so the means of its parts add up. `corrected` applies
    the importance weights of prioritised replay.
    """
    weight = batch["weight"]
    if corrected and "importance" in batch:
        weight *= batch["importance"][:, None]
    return tf.reduce_sum(weight * tf.reduce_mean(x, axis=-1))
