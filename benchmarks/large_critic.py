"""A critic with as many weights as that of JaxMARL's recurrent MAPPO, for throughput.py.

Theirs has a dense layer of 128, a GRU of 128 and another dense layer. A critic here has no GRU of its own.
"""

import keras
import tensorflow as tf

from marl.networks import Critic


class LargeCritic(Critic):
    def __init__(self, spec):
        super().__init__(spec)
        self.stack = [keras.layers.Dense(width, activation="relu") for width in (128, 448, 128)]

    def call(self, inputs):
        state = tf.repeat(inputs.state[:, None], self.spec.n_agents, axis=1)
        x = tf.concat([state, inputs.extras["agent_id"]], axis=-1)
        for dense in self.stack:
            x = dense(x)
        return x
