"""Numbers as distributions over the integers from −S to S (Schrittwieser et al. 2020, appendix F)."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl.batch import Tensor

_EPSILON = 0.001


def squash(x: Tensor) -> Tensor:
    """Compute `h(x) = sign(x) (√(|x| + 1) − 1) + εx` (Pohlen et al. 2018)."""
    return x / (tf.sqrt(tf.abs(x) + 1) + 1) + _EPSILON * x


def unsquash(y: Tensor) -> Tensor:
    """Invert `squash`. Both are arranged so that no two nearly equal numbers are subtracted."""
    slope = 1 + 2 * _EPSILON
    root = 2 * y / (slope + tf.sqrt(slope**2 + 4 * _EPSILON * tf.abs(y)))
    return root * (tf.abs(root) + 2)


def to_support(x: Tensor, size: int) -> Tensor:
    """Encode `x` as two-hot weights `[..., 2S + 1]`.

    They lie on the two integers around `squash(x)`, and have it as their mean.
    """
    y = tf.clip_by_value(squash(x), -size, size)
    return tf.nn.relu(1 - tf.abs(y[..., None] - _integers(size)))


def from_support(logits: Tensor) -> Tensor:
    """Decode `logits [..., 2S + 1]` into the number `[...]` that they stand for."""
    return unsquash(tf.reduce_sum(tf.nn.softmax(logits) * _integers(logits.shape[-1] // 2), axis=-1))


def _integers(size: int) -> np.ndarray:
    return np.arange(-size, size + 1, dtype=np.float32)
