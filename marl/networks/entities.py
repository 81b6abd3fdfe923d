"""Layers over lists of entities `[..., K, F]`, whose weights do not depend on K."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.backend import active_backend
from marl.networks.groups import sizes


def presence(entities: Tensor) -> Tensor:
    """Give `[..., K]`: 0 for an absent entity, which is a row of zeros, and 1 for any other."""
    return active_backend().presence(entities)


class EntityDense(keras.layers.Layer):
    """A dense layer over each entity of a list. What all the entities share is multiplied only once."""

    def __init__(self, units: int, activation: str | None = None) -> None:
        super().__init__()
        self.units = units
        self.activation = keras.activations.get(activation)
        self.initializer = keras.initializers.GlorotUniform()

    def build(
        self, entities_shape: Sequence[int], beside_shape: Sequence[Sequence[int]] | None = None
    ) -> None:
        width = entities_shape[-1] + sum(shape[-1] for shape in beside_shape or ())
        self.kernel = self.add_weight(shape=(width, self.units), initializer=self.initializer)
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros")

    def call(self, entities: Tensor, beside: Sequence[Tensor] = (), shift: Tensor = 0.0) -> Tensor:
        """Map `entities [..., K, F]` to `[..., K, units]`.

        Args:
            beside: Vectors `[..., k]` that are joined to each entity.
            shift: A vector `[..., units]` that is added to each result before the activation.
        """
        features = entities.shape[-1]
        kernel = self.kernel.value
        biases = self.bias.value + shift
        if beside:
            biases += tf.concat(list(beside), axis=-1) @ kernel[features:]
        biases = tf.broadcast_to(biases, [*sizes(entities)[:-2], self.units])
        return active_backend().dense_by_list(entities, kernel[:features], biases, self.activation)


class Pool(keras.layers.Layer):
    """Attention with a learnt query for each of the `heads`, which each take a weighted mean of a list."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.initializer = keras.initializers.GlorotUniform()

    def build(self, entities_shape: Sequence[int]) -> None:
        self.kernel = self.add_weight(shape=(entities_shape[-1], self.heads), initializer=self.initializer)

    def call(self, entities: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Pool those of the `entities [..., K, F]` that are `present [..., K]`. An empty list gives zeros.

        Returns:
            The means side by side, `[..., heads * F]`, and the weights `[..., heads, K]`.
        """
        return active_backend().pool(entities, present, tf.convert_to_tensor(self.kernel))
