"""QMIX (Rashid et al. 2018)."""

import keras
import tensorflow as tf

from marl.mixers import Mixer, MixerInputs, MixerSpec


class QMIX(Mixer):
    """A two-layer network over the agents' values, whose non-negative weights come from the state.

    Args:
        embed: The width of the mixing layer.
        hypernet: The width of the hidden layer of the networks that give its weights.
    """

    def __init__(self, spec: MixerSpec, embed: int = 32, hypernet: int = 64) -> None:
        super().__init__(spec)
        self.embed = embed
        self.sizes = [hypernet, hypernet, embed, embed]
        # Small mixing weights at the start keep the first targets near the rewards.
        small = {"kernel_initializer": keras.initializers.VarianceScaling(0.1, "fan_in", "uniform")}
        self.first = keras.layers.Dense(sum(self.sizes))  # all four first layers, as one product
        self.w1 = keras.layers.Dense(spec.n_agents * embed, **small)
        self.w2 = keras.layers.Dense(embed, **small)
        self.value = keras.layers.Dense(1, **small)

    def call(self, inputs: MixerInputs) -> tf.Tensor:
        n = self.spec.n_agents
        state = tf.reshape(inputs.state, [-1, self.spec.state_size])
        for_w1, for_w2, for_value, b1 = tf.split(self.first(state), self.sizes, axis=1)
        w1 = tf.reshape(tf.abs(self.w1(tf.nn.relu(for_w1))), [-1, n, self.embed])
        hidden = tf.nn.elu(tf.reduce_sum(tf.reshape(inputs.chosen_q, [-1, n, 1]) * w1, axis=1) + b1)
        total = tf.reduce_sum(hidden * tf.abs(self.w2(tf.nn.relu(for_w2))), axis=1, keepdims=True)
        return tf.reshape(total + self.value(tf.nn.relu(for_value)), tf.shape(inputs.mask))
