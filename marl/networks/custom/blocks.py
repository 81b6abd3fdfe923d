"""Layers that the built-in networks share. Like those, they use nothing but the public classes."""

from typing import Any

import keras
import tensorflow as tf

from marl.networks import GRU, LSTM, NetworkInputs


class Block(keras.layers.Layer):
    """A dense layer with the width, layer norm and activation that the config gives."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.activation = keras.activations.get(config.activation)
        self.dense = keras.layers.Dense(config.hidden_size, None if config.layer_norm else self.activation)
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5) if config.layer_norm else None
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.dense(x) if self.norm is None else self.activation(self.norm(self.dense(x)))


class Core(keras.layers.Layer):
    """The recurrent layer that the config names or, with `core: none`, one more dense layer."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.is_recurrent = config.core != "none"
        kind = LSTM if config.core == "lstm" else GRU
        self.layer = kind(config.hidden_size) if self.is_recurrent else Block(config)
        self.built = True

    def call(self, x: tf.Tensor, inputs: NetworkInputs) -> tf.Tensor:
        return self.layer(x, inputs) if self.is_recurrent else self.layer(x)


def masked_softmax(logits: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """A softmax over the last axis that gives no weight where `present` is 0, even if it is 0 everywhere."""
    return tf.nn.softmax(logits - 1e9 * (1 - present)) * present
