"""Dense layers and other small pieces that networks, critics and mixers share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.config.keys import NetworkSettings
from marl.kernels.backend import active_backend
from marl.kernels.parts import Joint, Lookup, side_by_side, width_of
from marl.networks.base import NetworkInputs
from marl.networks.groups import merge_leading, split_leading
from marl.networks.recurrence import GRU, LSTM


class MLP(keras.layers.Layer):
    """Dense layers over `[..., D]`, each with the layer norm and activation that the settings give."""

    def __init__(self, widths: Sequence[int], settings: NetworkSettings) -> None:
        super().__init__()
        self.dense = [keras.layers.Dense(width) for width in widths]
        self.norms = [LayerNorm(width) for width in widths if settings.layer_norm]
        self.activation = keras.activations.get(settings.activation)
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        return self._layers_from(0, x)

    def over_parts(self, parts: Sequence[Tensor | Lookup | Joint]) -> Tensor:
        """Apply the layers to several inputs side by side, and return `[R, N, F]`.

        A part is `[R, N, k]`, or `[R, 1, k]` if it is the same for every agent, or a `Lookup` with indices
        `[R, N]`, or a `Joint`. The first layer multiplies the last three kinds before it repeats them.
        """
        shaped = [part[1] if isinstance(part, Lookup | Joint) else part for part in parts]  # [R, n, ...]
        widest = max(shaped, key=lambda x: x.shape[1] != 1)
        rows = [_as_rows(part, widest.shape[1]) for part in parts]
        if not self.dense:
            return split_leading(side_by_side(rows), widest)
        first = self.dense[0]
        if not first.built:
            first.build((None, sum(map(width_of, rows))))
        x = active_backend().dense_over_parts(rows, first, self._norm(0), self.activation)
        return split_leading(self._layers_from(1, x), widest)

    def _layers_from(self, start: int, x: Tensor) -> Tensor:
        for i in range(start, len(self.dense)):
            x = active_backend().dense(x, self.dense[i], self._norm(i), self.activation)
        return x

    def _norm(self, i: int) -> LayerNorm | None:
        return self.norms[i] if self.norms else None


def _as_rows(part: Tensor | Lookup | Joint, n_agents: int) -> Tensor | Lookup | Joint:
    if isinstance(part, Joint):
        return part
    if isinstance(part, Lookup):
        return Lookup(part.table, tf.reshape(part.indices, [-1]))
    if part.shape[1] == 1 and n_agents != 1:
        steps = tf.range(tf.shape(part)[0] * n_agents) // n_agents
        return Lookup(merge_leading(part), steps)
    return merge_leading(part)


class DenseStack(keras.layers.Layer):
    """Dense layers over `[..., D]`, with ReLU between them."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.dense = [keras.layers.Dense(width, activation="relu") for width in widths[:-1]]
        self.dense.append(keras.layers.Dense(widths[-1]))
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        for dense in self.dense:
            x = dense(x)
        return x


class LayerNorm(keras.layers.Layer):
    """Layer normalisation with a backward pass of few ops. On a CPU, Keras's costs more than the product.

    Args:
        names: What a checkpoint calls the scale and the offset.
    """

    def __init__(self, width: int, names: tuple[str, str] = ("scale", "offset")) -> None:
        super().__init__()
        self._scale = self.add_weight(shape=(width,), initializer="ones", name=names[0])
        self._offset = self.add_weight(shape=(width,), initializer="zeros", name=names[1])
        self.built = True

    @property
    def scale(self) -> keras.Variable:
        return self._scale

    @property
    def offset(self) -> keras.Variable:
        return self._offset

    def call(self, x: Tensor) -> Tensor:
        return _standardised(x) * self.scale.value + self.offset.value


@tf.custom_gradient
def _standardised(x: Tensor) -> tuple[Tensor, Any]:
    def mean(x: Tensor) -> Tensor:
        return tf.reduce_mean(x, axis=-1, keepdims=True)

    centred = x - mean(x)
    factor = tf.math.rsqrt(mean(centred * centred) + 1e-5)
    y = centred * factor
    return y, lambda d: (d - mean(d) - y * mean(d * y)) * factor


class Block(keras.layers.Layer):
    """One dense layer with the width, layer norm and activation that the settings give."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.activation = keras.activations.get(settings.activation)
        self.dense = keras.layers.Dense(settings.hidden_size)
        self.norm = LayerNorm(settings.hidden_size, ("gamma", "beta")) if settings.layer_norm else None
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        return active_backend().dense(x, self.dense, self.norm, self.activation)


class Core(keras.layers.Layer):
    """The recurrent layer that the settings name or, with `core: none`, one more dense layer."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.is_recurrent = settings.core != "none"
        kind = LSTM if settings.core == "lstm" else GRU
        self.layer = kind(settings.hidden_size) if self.is_recurrent else Block(settings)
        self.built = True

    def call(self, x: Tensor, inputs: NetworkInputs) -> Tensor:
        return self.layer(x, inputs) if self.is_recurrent else self.layer(x)
