"""Keras's dense layers on the native kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.native import ops
from marl.kernels.parts import Lookup, side_by_side, width_of

Activation = Callable[[Tensor], Tensor]

# A larger kernel outgrows the cache. TensorFlow's product then does as well, and can use `threads`.
_MOST_WEIGHTS = 512 * 512
_FUSED_ACTIVATIONS = {keras.activations.get(name): name for name in ops.ACTIVATIONS}


def covers(layer: keras.layers.Dense, x: Any) -> bool:
    """Tell whether the native kernel supports this layer on this input."""
    ordinary = isinstance(x, tf.Tensor) and x.dtype == tf.float32 and x.shape.rank is not None
    if not (ordinary and layer.built and layer.dtype_policy.name == "float32"):
        return False
    return bool(layer.kernel.shape[0] * layer.units <= _MOST_WEIGHTS)


def dense(x: Tensor, layer: keras.layers.Dense, norm: Any, activation: Activation) -> Tensor:
    """Map `x [..., D]` by the layer's kernel and bias, a layer `norm` if any, and the `activation`."""
    kernel = tf.convert_to_tensor(layer.kernel)
    bias = tf.convert_to_tensor(layer.bias) if layer.use_bias else tf.zeros(layer.units)
    return _activated(x, kernel, bias, norm, activation)


def dense_over_parts(
    parts: Sequence[Tensor | Lookup], layer: keras.layers.Dense, norm: Any, activation: Activation
) -> Tensor:
    """Apply `dense` to the concatenated parts.

    The widest `Lookup` is multiplied before its rows are repeated, and enters as a bias.
    """
    widths = [width_of(part) for part in parts]
    kernels = tf.split(tf.convert_to_tensor(layer.kernel), widths)
    rest = list(parts)
    at = max((i for i, part in enumerate(parts) if isinstance(part, Lookup)), key=widths.__getitem__)
    table, picks = rest.pop(at)
    biases = ops.dense(table, kernels.pop(at), tf.convert_to_tensor(layer.bias))
    return _activated(side_by_side(rest), tf.concat(kernels, 0), biases, norm, activation, picks)


def dense_by_list(entities: Tensor, kernel: Tensor, biases: Tensor, activation: Activation) -> Tensor:
    """Map `entities [..., K, F]` by the `kernel`, their own list's `biases [..., H]` and the `activation`."""
    table = tf.reshape(biases, [-1, kernel.shape[1]])
    lists = tf.range(tf.shape(table)[0])[:, None]
    picks = tf.tile(lists, [1, tf.shape(entities)[-2]])
    return _activated(entities, kernel, table, None, activation, picks)


def _activated(
    x: Tensor, kernel: Tensor, bias: Tensor, norm: Any, activation: Activation, picks: Tensor = None
) -> Tensor:
    scaling = None if norm is None else (norm.scale.value, norm.offset.value)
    for function, name in _FUSED_ACTIVATIONS.items():
        if activation is function:
            return ops.dense(x, kernel, bias, name, scaling, picks)
    return activation(ops.dense(x, kernel, bias, "linear", scaling, picks))
