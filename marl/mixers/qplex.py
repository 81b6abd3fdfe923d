"""QPLEX (Wang et al. 2021)."""

import keras
import numpy as np
import tensorflow as tf

from marl.mixers import Mixer, MixerInputs, MixerSpec


class QPLEX(Mixer):
    """Duplex dueling: `Q_tot = b(s) + Σ w_i(s) (V_i + λ_i(s, a) A_i)`, with `w` and `λ` positive.

    `V_i` is an agent's best legal value and `A_i ≤ 0` what its action gives up. Any advantage can only
    lower the total, so the greedy actions are the best joint one. Yet `λ` reads the joint action, so the
    other joint actions can come in any order.

    Args:
        heads: The attention heads that add up to `λ`.
        hypernet: The width of the hidden layers.
        importance_penalty: The weight of `mean(log λ + 1/λ − 1)` in the loss, which draws `λ` towards 1.
    """

    def __init__(
        self, spec: MixerSpec, heads: int = 4, hypernet: int = 64, importance_penalty: float = 0.01
    ) -> None:
        super().__init__(spec)
        if heads < 1:
            raise ValueError("heads must be at least 1")
        if importance_penalty < 0:
            raise ValueError("importance_penalty must not be negative")
        self.importance_penalty = importance_penalty
        self.heads = heads
        self.sizes = [spec.n_agents, 1, heads, heads * spec.n_agents]
        self.state_layer = keras.layers.Dense(hypernet, activation="relu")
        self.from_state = keras.layers.Dense(sum(self.sizes), kernel_initializer="zeros")
        self.action_layer = keras.layers.Dense(hypernet, activation="relu")
        self.from_actions = keras.layers.Dense(heads * spec.n_agents)

    def call(self, inputs: MixerInputs) -> tf.Tensor:
        n = self.spec.n_agents
        a = self.spec.n_actions
        best = tf.reduce_max(tf.where(inputs.legal, inputs.q, -np.inf), axis=-1)
        chosen = tf.reshape(inputs.chosen_q, [-1, n])
        advantages = tf.reshape(inputs.chosen_q - best, [-1, n])
        state = tf.reshape(inputs.state, [-1, self.spec.state_size])
        joint = tf.concat([state, tf.reshape(tf.one_hot(inputs.actions, a), [-1, n * a])], axis=1)

        w, bias, keys, agent_gates = tf.split(self.from_state(self.state_layer(state)), self.sizes, axis=1)
        gates = tf.sigmoid(agent_gates) * tf.sigmoid(self.from_actions(self.action_layer(joint)))
        # Before a better action can overtake the greedy one its advantage must near 0, and λ must grow as
        # fast to keep the other joint actions fitted. An exponential can; the tanh keeps it finite.
        keys = tf.exp(10 * tf.tanh(keys / 10))
        importance = tf.reduce_sum(keys[..., None] * tf.reshape(gates, [-1, self.heads, n]), axis=1)
        if self.importance_penalty:
            # At λ ≈ 0 an agent's value keeps its gradient but no longer moves the total, so it runs away.
            # The penalty is steep on that side, and gentle on the side where λ must be free to grow.
            alive = tf.reshape(inputs.alive * inputs.mask[..., None], [-1, n])
            safe = importance + 1e-6
            penalty = tf.reduce_sum(alive * (tf.math.log(safe) + 1 / safe - 1))
            self.add_loss(self.importance_penalty * tf.math.divide_no_nan(penalty, tf.reduce_sum(alive)))

        # V + λA is written Q + (λ − 1)A with A held fixed, so an agent learns through the action it took.
        w = tf.nn.softplus(w)
        total = tf.reduce_sum(w * chosen + (importance - 1) * tf.stop_gradient(w * advantages), axis=1)
        return tf.reshape(total + bias[:, 0], tf.shape(inputs.mask))
