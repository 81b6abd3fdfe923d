"""Choosing among discrete actions under a legal-action mask. The last axis is the action."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from marl.batch import Tensor


def best_legal(scores: Tensor, legal: Tensor) -> Tensor:
    """Return the index of the highest legal score. A tie goes to the first."""
    return tf.argmax(tf.where(legal, scores, -np.inf), axis=-1, output_type=tf.int32)


def pick(scores: Tensor, actions: Tensor) -> Tensor:
    """Select the score of each of `actions [...]` from `scores [..., A]`."""
    return tf.reduce_sum(scores * tf.one_hot(actions, scores.shape[-1]), axis=-1)


def dueling(outputs: Tensor, legal: Tensor) -> Tensor:
    """Compute `Q = V + A − mean(A)`, with the mean over the legal actions (Wang et al. 2016).

    `outputs [..., A + 1]` holds the advantages, and V last.
    """
    advantages = outputs[..., :-1]
    value = outputs[..., -1:]
    legal = tf.cast(legal, tf.float32)
    count = tf.maximum(tf.reduce_sum(legal, axis=-1, keepdims=True), 1.0)
    return advantages + (value - tf.reduce_sum(advantages * legal, axis=-1, keepdims=True) / count)


class FlatActions:
    """Every combination of K discrete branches as one choice, for methods that score each action."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.size = int(np.prod(sizes))
        self._single = len(sizes) == 1
        self._table = np.stack(np.unravel_index(np.arange(self.size), sizes), axis=-1).astype(np.int32)
        self._columns = self._table + np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        self._strides = np.cumprod([1, *sizes[:0:-1]], dtype=np.int32)[::-1]

    def legal(self, legal: Tensor) -> Tensor:
        """Combine the branches' masks `[..., sum(sizes)]` into a mask `[..., size]`."""
        return legal if self._single else tf.reduce_all(tf.gather(legal, self._columns, axis=-1), axis=-1)

    def index(self, actions: Tensor) -> Tensor:
        """Convert the branches' choices `[..., K]` to flat indices `[...]`."""
        return actions[..., 0] if self._single else tf.reduce_sum(actions * self._strides, axis=-1)

    def branches(self, index: Tensor) -> Tensor:
        """Convert flat indices `[...]` to the branches' choices `[..., K]`."""
        return index[..., None] if self._single else tf.gather(self._table, index)
