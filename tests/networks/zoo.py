"""Networks that each have one fault, and a sound one that they depart from."""

import keras
import numpy as np
import tensorflow as tf

from marl.networks import GRU, Network


class Sound(Network):
    def __init__(self, spec):
        super().__init__(spec)
        self.embed, self.gru = keras.layers.Dense(4, activation="tanh"), GRU(4)

    def call(self, inputs):
        return self.change(self.gru(self.embed(inputs.obs), inputs), inputs)

    def change(self, x, inputs):
        return x


class OneForTheTeam(Sound):
    def change(self, x, inputs):
        return tf.reduce_mean(x, axis=-2)


class Unused(Sound):
    def __init__(self, spec):
        super().__init__(spec)
        self.spare = tf.Variable(1.0)


class Jittery(Sound):
    def change(self, x, inputs):
        return x + tf.random.normal(tf.shape(x))


class Centred(Sound):
    def change(self, x, inputs):
        return x - tf.reduce_mean(x, axis=0)


class Prophet(Sound):
    def change(self, x, inputs):
        return tf.cumsum(x, axis=0, reverse=True)


class Eavesdropper(Sound):
    def change(self, x, inputs):
        return x + tf.reduce_sum(x * inputs.alive[..., None], axis=-2, keepdims=True)


class HearsTheDead(Sound):
    communicates = True

    def change(self, x, inputs):
        return x + tf.reduce_sum(x, axis=-2, keepdims=True)


class DividesByTheLiving(Sound):
    communicates = True

    def change(self, x, inputs):
        alive = inputs.alive[..., None]
        return x + tf.reduce_sum(x * alive, -2, keepdims=True) / tf.reduce_sum(alive, -2, keepdims=True)


class RandomConstant(Sound):
    def __init__(self, spec):
        super().__init__(spec)
        self.shift = np.random.default_rng().normal(size=4).astype(np.float32)

    def change(self, x, inputs):
        return x + self.shift


class Opaque(Sound):
    def change(self, x, inputs):
        return x + tf.ensure_shape(tf.numpy_function(np.tanh, [tf.stop_gradient(x)], tf.float32), x.shape)


class AgentwiseEavesdropper(Eavesdropper):
    agentwise = True


class Annealed(Sound):
    scale = 1.0

    def change(self, x, inputs):
        self.scale *= 0.99
        return x * self.scale


class ReadsAWrongPart(Sound):
    def change(self, x, inputs):
        return inputs.parts["speed"]
