"""A quantile loss (Dabney et al. 2018) on the team's return, split into mean and shape (Sun et al. 2021).

The mixer gives the mean, so the agents act as ever. Each agent adds a shape with a mean of zero.

marl-run train --algo qmix --env mpe/simple_spread --set learner=examples/quantiles.py:Quantiles
"""

import keras
import tensorflow as tf

from marl.learners import LearnerSpec, QLearner


class Quantiles(QLearner):
    def __init__(self, spec: LearnerSpec, count: int = 16) -> None:
        super().__init__(spec)
        self.count = count

    def extra_networks(self):
        return {"shape": keras.layers.Dense(self.count)}

    def quantiles(self, batch, actions, target):
        """`[B, t, count]` for `actions [B, t, N]`."""
        values = self.values(batch, target)
        steps = tf.shape(actions)[1]
        network = (self.target_networks if target else self.networks)["shape"]
        seen = tf.concat([values.hidden[:, :steps], tf.one_hot(actions, self.spec.n_actions)], axis=-1)
        shapes = tf.reduce_sum(network(seen), axis=-2)
        mean = tf.reduce_sum(values.value(actions), axis=-1, keepdims=True)
        return mean + shapes - tf.reduce_mean(shapes, axis=-1, keepdims=True)

    def loss(self, batch):
        online = self.values(batch)
        following = self.quantiles(batch, online.greedy(), target=True)[:, 1:]
        targets = tf.stop_gradient(self.reward(batch) + self.discount(batch) * following)
        estimates = self.quantiles(batch, online.taken, target=False)
        self.log("return_spread", tf.math.reduce_std(estimates, axis=-1))

        errors = targets[..., None, :] - estimates[..., None]  # [B, T, estimate, target]
        levels = ((tf.range(self.count, dtype=tf.float32) + 0.5) / self.count)[:, None]
        huber = tf.where(tf.abs(errors) < 1, errors**2 / 2, tf.abs(errors) - 0.5)
        return tf.abs(levels - tf.cast(errors < 0, tf.float32)) * huber  # the mean is taken for you
