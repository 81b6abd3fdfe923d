"""Mixers as users might write them: unusual but sound, or broken in one way each."""

import uuid

import keras
import numpy as np
import tensorflow as tf

from marl.mixers import Mixer


def total(inputs):
    return tf.reduce_sum(inputs.chosen_q, axis=-1)


class LayerAndVariable(Mixer):
    def __init__(self, spec, start=0.25):
        super().__init__(spec)
        self.gate = keras.layers.Dense(spec.n_agents, activation="softplus")
        self.offset = tf.Variable(float(start))

    def call(self, inputs):
        return tf.reduce_sum(self.gate(inputs.state) * inputs.chosen_q, axis=-1) + self.offset


class Penalised(Mixer):
    """Its weight is used by its own loss alone."""

    def __init__(self, spec):
        super().__init__(spec)
        self.level = self.add_weight(shape=(), initializer="zeros", name="level")

    def call(self, inputs):
        self.add_loss(tf.square(self.level - 3.0))
        return total(inputs)


class Uncompilable(Mixer):
    def call(self, inputs):
        return total(inputs) * float(inputs.mask.numpy().max())


class NotForXLA(Mixer):
    def call(self, inputs):
        return total(inputs) * tf.reshape(tf.numpy_function(lambda x: x.max(), [inputs.mask], tf.float32), [])


class OwnRandomStream(Mixer):
    def call(self, inputs, training=False):
        return tf.nn.dropout(total(inputs), 0.2) if training else total(inputs)


class NoSpec(Mixer):
    def __init__(self, spec):
        keras.layers.Layer.__init__(self)


class WithDropout(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.dropout = keras.layers.Dropout(0.5)
        self.hidden = keras.layers.Dense(8)
        self.bias = keras.layers.Dense(1, kernel_initializer="zeros")  # at first no gradient gets past this

    def call(self, inputs, training=False):
        return total(inputs) + self.bias(self.dropout(self.hidden(inputs.state), training=training))[..., 0]


class TrailingAxis(Mixer):
    def call(self, inputs):
        return total(inputs)[..., None]


class Squeezing(Mixer):
    def call(self, inputs):
        return tf.squeeze(total(inputs))


class TwoAgentsOnly(Mixer):
    def call(self, inputs):
        return tf.reduce_sum(inputs.chosen_q * [1.0, 2.0], axis=-1)


class NoReturn(Mixer):
    def call(self, inputs):
        total(inputs)


class UnusedWeight(LayerAndVariable):
    def call(self, inputs):
        return tf.reduce_sum(self.gate(inputs.state) * inputs.chosen_q, axis=-1)


class SkipsAnAgent(Mixer):
    def call(self, inputs):
        return tf.reduce_sum(inputs.chosen_q[..., 1:], axis=-1)


class InfiniteSlope(Mixer):
    def call(self, inputs):
        return tf.sign(total(inputs)) * tf.sqrt(tf.abs(total(inputs) * inputs.alive[..., 0])) + total(inputs)


class NanOnPadding(Mixer):
    def call(self, inputs):
        return total(inputs) / tf.reduce_sum(inputs.alive, axis=-1)


class Constrained(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.sum = keras.layers.Dense(1, kernel_constraint="non_neg")

    def call(self, inputs):
        return self.sum(inputs.chosen_q)[..., 0]


class SignedWeights(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.gate = keras.layers.Dense(spec.n_agents)

    def call(self, inputs):
        return tf.reduce_sum(self.gate(inputs.state) * inputs.chosen_q, axis=-1)


class PositiveAtFirst(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.scale = tf.Variable(tf.ones(spec.n_agents))

    def call(self, inputs):
        return tf.reduce_sum(self.scale * inputs.chosen_q, axis=-1)


class IllegalMaximum(Mixer):
    """Sound if the maximum were over legal actions."""

    def call(self, inputs):
        advantages = inputs.chosen_q - tf.reduce_max(inputs.q, axis=-1)
        return tf.reduce_sum(advantages * tf.cast(1 + inputs.actions, tf.float32), axis=-1)


class BatchLeak(Mixer):
    def call(self, inputs):
        return total(inputs) + tf.reduce_mean(inputs.state[..., 0], axis=0)


class TimeLeak(Mixer):
    def call(self, inputs):
        return total(inputs) * tf.nn.softmax(inputs.state[..., 0], axis=1)


class BatchNorm(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.norm = keras.layers.BatchNormalization()

    def call(self, inputs, training=False):
        return total(inputs) + tf.reduce_sum(self.norm(inputs.state, training=training), axis=-1)


class RandomConstant(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.scale = tf.constant(np.random.default_rng().uniform(1, 2, spec.n_agents), tf.float32)

    def call(self, inputs):
        return tf.reduce_sum(self.scale * inputs.chosen_q, axis=-1)


OFFSET = tf.Variable(0.5)


class GlobalVariable(Mixer):
    def call(self, inputs):
        return total(inputs) + OFFSET


class SharedVariable(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.offset = OFFSET

    def call(self, inputs):
        return total(inputs) + self.offset


class ChangingNames(Mixer):
    def __init__(self, spec):
        super().__init__(spec)
        self.offsets = {uuid.uuid4().hex: tf.Variable(0.5)}

    def call(self, inputs):
        return total(inputs) + sum(self.offsets.values())


DRAWN_ON_IMPORT = np.random.default_rng().uniform(1, 2, 8).astype(np.float32)


class DiffersByProcess(Mixer):
    def call(self, inputs):
        return tf.reduce_sum(DRAWN_ON_IMPORT[: self.spec.n_agents] * inputs.chosen_q, axis=-1)


class Misspelt(LayerAndVariable):
    def forward(self, inputs):
        return total(inputs)


class NumpyNoise(Mixer):
    def call(self, inputs):
        return total(inputs) + np.float32(np.random.normal())  # noqa: NPY002


class Counting(Mixer):
    calls = 0

    def call(self, inputs):
        self.calls += 1
        return total(inputs) * (2.0 if self.calls > 10_000 else 1.0)


class Caching(Mixer):
    shares = None

    def call(self, inputs):
        if self.shares is None:
            self.shares = np.linspace(1, 2, self.spec.n_agents, dtype=np.float32)
        self.last_values = inputs.chosen_q
        return tf.reduce_sum(self.shares * inputs.chosen_q, axis=-1)
