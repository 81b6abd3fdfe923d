"""A dense layer's input as parts side by side, of which some repeat a few rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from marl.batch import Tensor


class Lookup(NamedTuple):
    """Rows `[R, D]` that are few and repeat, such as the state for each agent: `table[indices]`."""

    table: Tensor
    indices: Tensor


def width_of(part: Tensor | Lookup) -> int:
    return int((part.table if isinstance(part, Lookup) else part).shape[1])


def side_by_side(parts: Sequence[Tensor | Lookup]) -> Tensor:
    return tf.concat([tf.gather(*part) if isinstance(part, Lookup) else part for part in parts], axis=1)


def product_by_parts(parts: Sequence[Tensor | Lookup], layer: Any) -> Tensor:
    """Apply the dense `layer` to `side_by_side(parts)`, multiplying each `Lookup` before it is repeated."""
    total = layer.bias.value
    kernels = tf.split(layer.kernel.value, [width_of(part) for part in parts])
    for part, kernel in zip(parts, kernels, strict=True):
        if isinstance(part, Lookup):
            total = total + tf.gather(tf.matmul(part.table, kernel), part.indices)
        else:
            total = total + tf.matmul(part, kernel)
    return total
