"""A softmax over the legal actions, in plain ops."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor

_NEVER = -1e30  # the logit of an illegal action: finite, so that 0 · log 0 is 0


def log_softmax(logits: Tensor, legal: Tensor) -> Tensor:
    """Compute the log-probabilities `[..., A]`, with the illegal actions masked out."""
    return tf.nn.log_softmax(tf.where(legal, logits, _NEVER))


def log_prob_and_entropy(logits: Tensor, legal: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the log-probability of `actions [...]`, and the entropy `[...]`."""
    log_p = log_softmax(logits, legal)
    log_prob = tf.reduce_sum(log_p * tf.one_hot(actions, logits.shape[-1]), axis=-1)
    return log_prob, -tf.reduce_sum(tf.exp(log_p) * log_p, axis=-1)
