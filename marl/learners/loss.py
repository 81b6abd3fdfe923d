"""A loss as a learner states it, step by step, and how the updater reduces it to numbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.errors import InputError


class Term(NamedTuple):
    """One summand of a loss.

    Attributes:
        values: `[B, T, n]`, or another `Loss` whose total stands here.
        weight: Its factor in the total. The term is logged without it.
        unit: What its mean is divided by, if anything.
    """

    values: Tensor
    weight: Tensor = 1.0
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

    def __add__(self, other: Any) -> Loss:
        """This loss with more terms: a tensor, a dict of them by name, or another loss."""
        terms = {"main_loss" if name == "loss" else name: term for name, term in self.terms.items()}
        more = as_loss(other, "extra_loss")
        for name, term in more.terms.items():
            terms[f"{name}_{len(terms)}" if name in terms or name == "loss" else name] = term
        return Loss(terms, more.metrics | self.metrics, self.errors)

    __radd__ = __add__

    def means(self, batch: Tensors) -> Tensors:
        """The total as "loss", and the mean of each term and metric."""
        means = {name: step_mean(batch, x) for name, x in self.metrics.items()}
        total = 0.0
        for name, (values, weight, unit) in self.terms.items():
            if isinstance(values, Loss):
                mean = values.means(batch)["loss"]
            else:
                mean = step_mean(batch, per_step(values, batch, name), corrected=True)
            means[name] = mean if unit is None else mean / unit
            total += weight * means[name]
        return means | {"loss": total}

    def sequence_errors(self, batch: Tensors) -> Tensor:
        """`[B]`: the mean error over the steps of each sequence that are learnt from."""
        weight = batch["weight"]
        if self.errors is None or self.errors.shape.rank == 1:
            return tf.zeros(tf.shape(weight)[:1]) if self.errors is None else self.errors
        summed = tf.reduce_sum(weight * tf.reduce_mean(per_step(self.errors, batch, "loss"), axis=-1), 1)
        return tf.math.divide_no_nan(summed, tf.reduce_sum(weight, 1))


def as_loss(result: Any, name: str = "loss") -> Loss:
    """What a `loss` method gave: a `Loss`, a tensor that gets this `name`, or a dict of tensors by name.

    The size of the first tensor serves as the error for prioritised replay.
    """
    if isinstance(result, Loss):
        return result
    terms = result if isinstance(result, dict) else {name: result}
    if not terms or not all(tf.is_tensor(x) for x in terms.values()):
        raise InputError(
            f"The learner's loss is {type(result).__name__}. Return a tensor [B, T, ...], or a dict of them."
        )
    return Loss({key: Term(x) for key, x in terms.items()}, errors=tf.abs(next(iter(terms.values()))))


def per_step(x: Tensor, batch: Tensors, what: str) -> Tensor:
    """`x [B, T, ...]` as `[B, T, n]`. A single number stands for every step."""
    x, mask = tf.cast(x, tf.float32), batch["mask"]
    if x.shape.rank == 0:
        return tf.fill(tf.shape(mask), 1.0)[..., None] * x
    if x.shape.rank is None:
        x = tf.reshape(x, [*tf.unstack(tf.shape(mask)), -1])
    if not x.shape[:2].is_compatible_with(mask.shape):
        raise InputError(
            f"The learner's {what} has shape {list(x.shape)} for {mask.shape[0]} sequences of "
            f"{mask.shape[1]} steps. It must begin with those two axes. Observations and values have one "
            "step more, which `[:, :-1]` cuts off."
        )
    if x.shape.rank == 2:
        return x[..., None]
    return x if x.shape.rank == 3 else tf.reduce_mean(x, axis=list(range(3, x.shape.rank)))


def step_mean(batch: Tensors, x: Tensor, corrected: bool = False) -> Tensor:
    """The mean of `x [B, T, n]` over the steps that are learnt from, and over its last axis.

    The weights sum to 1 over a whole minibatch, so the means of its parts add up. `corrected` applies
    the importance weights of prioritised replay.
    """
    weight = batch["weight"]
    if corrected and "importance" in batch:
        weight *= batch["importance"][:, None]
    return tf.reduce_sum(weight * (tf.squeeze(x, -1) if x.shape[-1] == 1 else tf.reduce_mean(x, axis=-1)))
