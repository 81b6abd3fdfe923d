"""A network of your own, in which each agent hears the mean of what its teammates say (CommNet).

marl-run check-network examples/my_network.py:Talk
marl-run train --algo qmix --env mpe/simple_spread --set network=examples/my_network.py:Talk
"""

import keras
import tensorflow as tf

from marl.networks import GRU, Network, NetworkInputs, NetworkSpec


class Talk(Network):
    communicates = True  # an agent's output reads its teammates' inputs

    def __init__(self, spec: NetworkSpec, width: int = 64) -> None:  # set by network_args.width
        super().__init__(spec)
        self.embed = keras.layers.Dense(width, activation="relu")
        self.gru = GRU(width)
        self.speak = keras.layers.Dense(width, activation="tanh")
        self.listen = keras.layers.Dense(width, activation="relu")

    def call(self, inputs: NetworkInputs) -> tf.Tensor:
        seen = tf.concat([inputs.obs, *inputs.extras.values()], axis=-1)  # with the id, by default
        own = self.gru(self.embed(seen), inputs)  # [..., N, width]
        alive = inputs.alive[..., None]
        said = self.speak(own) * alive  # the dead are silent
        others = tf.reduce_sum(alive, axis=-2, keepdims=True) - alive
        heard = (tf.reduce_sum(said, axis=-2, keepdims=True) - said) / tf.maximum(others, 1)
        self.log("message_size", tf.abs(said))
        return self.listen(tf.concat([own, heard], axis=-1))
