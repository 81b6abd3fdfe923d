"""Qatten (Yang et al. 2020)."""

import keras
import tensorflow as tf

from marl.mixers import Mixer, MixerInputs, MixerSpec


class Qatten(Mixer):
    """`Q_tot = c(s) + Σ_h w_h(s) Σ_i λ_hi Q_i`, where each head's `λ` is a softmax over the live agents.

    Queries come from the state. Keys come from the agents' hidden features, which they do not train.

    Args:
        heads: The attention heads.
        embed: The size of a query or key.
        hypernet: The width of the hidden layers.
        logit_penalty: The weight of the mean squared logit in the loss. It keeps the softmax from saturating.
    """

    def __init__(
        self,
        spec: MixerSpec,
        heads: int = 4,
        embed: int = 16,
        hypernet: int = 64,
        logit_penalty: float = 1e-3,
    ) -> None:
        super().__init__(spec)
        self.heads = heads
        self.embed = embed
        self.logit_penalty = logit_penalty
        self.first = keras.layers.Dense(2 * hypernet, activation="relu")
        self.queries = keras.layers.Dense(heads * embed)
        self.keys = keras.layers.Dense(heads * embed, use_bias=False)
        self.head_weights = keras.layers.Dense(heads)
        self.constant = keras.layers.Dense(1)

    def call(self, inputs: MixerInputs) -> tf.Tensor:
        n = self.spec.n_agents
        state = tf.reshape(inputs.state, [-1, self.spec.state_size])
        hidden = tf.stop_gradient(tf.reshape(inputs.hidden, [-1, self.spec.hidden_size]))
        alive = tf.reshape(inputs.alive * inputs.mask[..., None], [-1, n, 1])

        for_heads, for_constant = tf.split(self.first(state), 2, axis=1)
        queries = tf.reshape(self.queries(for_heads), [-1, 1, self.heads * self.embed])
        products = queries * tf.reshape(self.keys(hidden), [-1, n, self.heads * self.embed])
        logits = tf.reduce_sum(tf.reshape(products, [-1, n, self.heads, self.embed]), -1) * self.embed**-0.5
        if self.logit_penalty:
            squares = tf.reduce_sum(alive * tf.square(logits)) / self.heads
            self.add_loss(self.logit_penalty * tf.math.divide_no_nan(squares, tf.reduce_sum(alive)))

        attention = tf.nn.softmax(tf.where(alive > 0, logits, -1e9), axis=1)
        by_head = tf.reduce_sum(attention * tf.reshape(inputs.chosen_q, [-1, n, 1]), axis=1)
        total = tf.reduce_sum(tf.abs(self.head_weights(for_heads)) * by_head, axis=1, keepdims=True)
        return tf.reshape(total + self.constant(for_constant), tf.shape(inputs.mask))
