"""Retrace targets (Munos et al. 2016): a trace is cut as far as the actions were off-policy.

marl-run train --algo qmix --env mpe/simple_spread --set learner=examples/retrace.py:Retrace
"""

import tensorflow as tf

from marl.learners import LearnerSpec, QLearner
from marl.ops import discounted_sum


class Retrace(QLearner):
    def __init__(self, spec: LearnerSpec, lam: float = 0.9, epsilon: float = 0.05) -> None:
        super().__init__(spec)
        self.lam = lam
        self.epsilon = epsilon  # the policy that is valued is ε-greedy

    def target(self, batch):
        online = self.values(batch)
        target = self.values(batch, target=True)
        legal = tf.cast(online.legal, tf.float32)
        uniform = legal / tf.reduce_sum(legal, axis=-1, keepdims=True)
        greedy = tf.one_hot(online.greedy(), self.spec.n_actions)
        policy = (1 - self.epsilon) * greedy + self.epsilon * uniform

        # A mixer values joint actions, so one draw from the policy stands for the mean over them.
        clocks = -tf.math.log(tf.random.stateless_uniform(tf.shape(policy), batch["seed"], 1e-7))
        next_values = target.value(tf.argmax(policy / clocks, axis=-1, output_type=tf.int32))[:, 1:]
        values = target.value(online.taken)
        discounts = self.discount(batch)
        errors = self.reward(batch) + discounts * next_values - values

        probs = tf.gather(policy[:, :-1], online.taken, batch_dims=3)  # [B, T, N]
        ratios = tf.reduce_prod(probs / batch["behaviour_probs"], axis=-1, keepdims=True)
        real = tf.cast(batch["mask"], tf.float32)[..., None]
        traces = self.lam * tf.minimum(ratios, 1.0) * real
        self.log("trace", traces)
        next_traces = tf.concat([traces[:, 1:], tf.zeros_like(traces[:, :1])], axis=1)
        return values + discounted_sum(errors * real, discounts * next_traces)
