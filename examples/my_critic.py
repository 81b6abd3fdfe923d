"""A critic of your own, which values each agent from the state and by attention over its teammates.

marl-run train --algo mappo --env mpe/simple_spread --set critic=examples/my_critic.py:Attentive
"""

import keras
import tensorflow as tf

from marl.networks import Critic, CriticInputs, NetworkSpec


class Attentive(Critic):
    def __init__(self, spec: NetworkSpec, width: int = 64) -> None:  # set by critic_args.width
        super().__init__(spec)
        self.width = width
        self.embed = keras.layers.Dense(width, activation="relu")
        self.state = keras.layers.Dense(width, use_bias=False)
        self.query, self.key = keras.layers.Dense(width), keras.layers.Dense(width, use_bias=False)
        self.join = keras.layers.Dense(width)

    def call(self, inputs: CriticInputs) -> tf.Tensor:
        own = self.embed(tf.concat([inputs.obs, inputs.hidden], axis=-1))  # [..., N, width]
        fit = tf.matmul(self.query(own), self.key(own), transpose_b=True) / self.width**0.5  # [..., N, N]
        attention = tf.nn.softmax(fit - 1e9 * (1 - inputs.alive[..., None, :]))
        self.log("largest_attention", tf.reduce_max(attention, axis=-1))
        team = self.join(tf.concat([own, attention @ own], axis=-1))
        return tf.nn.relu(team + self.state(inputs.state)[..., None, :])  # the value head is added for you
