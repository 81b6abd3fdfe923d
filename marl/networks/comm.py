"""Targeted messages between agents (TarMAC, Das et al. 2019)."""

import keras
import tensorflow as tf

from marl import InputError
from marl.networks import Block, Core, Network, NetworkInputs, NetworkSpec, masked_softmax


class Comm(Network):
    """Each agent sends a key and a value, and reads the values whose keys fit its query.

    Messages are sent and read within one step, after the recurrent core.

    Args:
        key_size: The width of a query and a key.
        value_size: The width of a message.
        rounds: How often messages are exchanged in a step.
        neighbours: Whether an agent reads only itself and the teammates that its `info["neighbours"]` names.
    """

    communicates = True

    def __init__(
        self,
        spec: NetworkSpec,
        key_size: int = 16,
        value_size: int = 32,
        rounds: int = 1,
        neighbours: bool = False,
    ) -> None:
        super().__init__(spec)
        if neighbours not in (False, spec.team.neighbours):
            raise InputError("network_args.neighbours must be false, or true with `neighbours: true`.")
        self.only_neighbours = neighbours
        self.sizes = (key_size, key_size, value_size)
        self.embed = Block(spec.config)
        self.core = Core(spec.config)
        self.speak = [keras.layers.Dense(sum(self.sizes)) for _ in range(rounds)]
        self.listen = [Block(spec.config) for _ in range(rounds)]
        self.built = True

    def call(self, inputs: NetworkInputs) -> tf.Tensor:
        extras = [x for _, x in sorted(inputs.extras.items())]
        hidden = self.core(self.embed(tf.concat([inputs.obs, *extras], axis=-1)), inputs)
        audible = inputs.alive[..., None, :]  # [..., reader, sender]
        if self.only_neighbours:
            places = tf.range(tf.shape(inputs.alive)[-1])
            audible *= tf.maximum(inputs.neighbours, tf.cast(places[:, None] == places, tf.float32))
        for speak, listen in zip(self.speak, self.listen, strict=True):
            query, key, value = tf.split(speak(hidden), self.sizes, axis=-1)
            logits = tf.matmul(query, key, transpose_b=True) * self.sizes[0] ** -0.5  # [..., reader, sender]
            weights = masked_softmax(logits, audible)
            self.show("messages", weights)
            heard = weights @ value
            hidden = listen(tf.concat([hidden, heard], axis=-1))
        return hidden
