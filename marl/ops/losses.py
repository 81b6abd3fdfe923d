"""Losses as pure functions. Each gives one value for each element, and leaves the mean to the updater.

Arguments must have equal shapes: a stray axis would broadcast, and train to nonsense with no error.
"""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor
from marl.ops.choices import pick


def td_loss(q_tm1: Tensor, target_tm1: Tensor, huber: float | None = None) -> Tensor:
    """Compute the squared TD error, which continues as a straight line beyond the bound `huber`.

    That is twice the usual Huber loss, so a bound does not change the scale of small errors.

    Args:
        q_tm1: The value of the action taken.
        target_tm1: The return that it should equal.
    """
    _check_shapes(q_tm1, target_tm1)
    errors = q_tm1 - target_tm1
    if huber is None:
        return tf.square(errors)
    inside = tf.minimum(tf.abs(errors), huber)
    return inside * (2 * tf.abs(errors) - inside)


def conservative_penalty(q: Tensor, legal: Tensor, actions: Tensor) -> Tensor:
    """Compute CQL's `log Σ exp Q(a) − Q(taken)` over the legal actions (Kumar et al. 2020).

    With no choice it is 0.

    Args:
        q: `[..., A]`, the value of each action.
        legal: `[..., A]`, true for the actions that are allowed.
        actions: `[...]`, the actions in the data.
    """
    _check_shapes(q, legal)
    gap = tf.reduce_logsumexp(tf.where(legal, q, -1e30), axis=-1) - pick(q, actions)
    return tf.where(tf.reduce_any(legal, axis=-1), gap, 0.0)


def clipped_surrogate(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Compute PPO's policy loss, `−min(ratio A, clip(ratio, 1 ± clip) A)` (Schulman et al. 2017).

    Args:
        ratios: The probability of the action taken, over its probability under the policy that acted.
        clip: How far a ratio may go from 1 before its gradient stops.
    """
    _check_shapes(ratios, advantages)
    unclipped = ratios * advantages
    clipped = tf.clip_by_value(ratios, 1 - clip, 1 + clip) * advantages
    return -tf.minimum(unclipped, clipped)


def clipped_value_loss(values: Tensor, old_values: Tensor, returns: Tensor, clip: Tensor) -> Tensor:
    """Take the larger squared error: of `values`, or of `values` clipped to `old_values ± clip`."""
    _check_shapes(values, old_values, returns)
    errors = tf.square(values - returns)
    clipped = old_values + tf.clip_by_value(values - old_values, -clip, clip)
    return tf.maximum(errors, tf.square(clipped - returns))


def _check_shapes(first: Tensor, *others: Tensor) -> None:
    for other in others:
        first.shape.assert_is_compatible_with(other.shape)
