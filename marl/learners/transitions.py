"""Q-learning on single steps, for a feed-forward network: the form of DQN."""

from __future__ import annotations

import tensorflow as tf

from marl import batch as batches
from marl.batch import Tensor, Tensors
from marl.learners.base import LearnerSpec
from marl.learners.loss import Loss
from marl.learners.mixing import TeamValues
from marl.learners.q import QLearner, td_objective, with_penalty
from marl.learners.rewards import Rewards


class TransitionLearner(QLearner):
    """Gives `QLearner`'s results where only a sequence's first step is learnt from, and its last bootstraps.

    With no hidden state to warm, the networks need not see the steps between. That is a fifth of the work at
    five-step targets, and half at one.
    """

    def prepare(self, batch: Tensors) -> Tensors:
        return as_transitions(batch, self.rewards)

    def loss(self, batch: Tensors) -> Loss:
        packing, last = self.packing(batch, final=False), following(batch)
        chooser = target = TeamValues(self.target_networks, last, packing, training=False)
        if self.config.double_q:
            chooser = TeamValues({"agent": self.networks["agent"]}, last, packing, training=False)
        targets = batch["reward"] + batch["discount"] * target.value(chooser.greedy())
        # This pass comes last, since each call of a layer clears the losses that it added before.
        online = TeamValues(self.networks, batch, packing, training=True)
        loss = td_objective(
            online.value(online.taken), tf.stop_gradient(targets), self.rewards, self.config.huber
        )
        return with_penalty(self, loss, online)


def as_transitions(batch: Tensors, rewards_of: Rewards) -> Tensors:
    """A sequence's first step and last observation, with the `reward` and `discount` `[B, 1, n]` between."""
    real = batch["mask"][..., None]
    rewards, discounts = rewards_of(batch)
    discounts = tf.where(real, discounts, 1.0)
    discounted = tf.cast(real, tf.float32) * rewards * tf.math.cumprod(discounts, 1, exclusive=True)
    lengths = tf.reduce_sum(tf.cast(batch["mask"], tf.int32), 1)

    def cut(key: str, value: Tensor) -> Tensor:
        if batches.is_observed(key):
            return tf.stack([value[:, 0], tf.gather(value, lengths, batch_dims=1)], 1)
        return value if key in batches.PER_SEQUENCE else value[:, 0][:, None]

    return {key: cut(key, value) for key, value in batch.items()} | {
        "reward": tf.reduce_sum(discounted, 1, keepdims=True),
        "discount": tf.reduce_prod(discounts, 1, keepdims=True),
    }


def following(batch: Tensors) -> Tensors:
    """The batch with what was observed after each step in place of what was observed before it."""
    return {key: value[:, 1:] if batches.is_observed(key) else value for key, value in batch.items()}


def q_learner(spec: LearnerSpec) -> QLearner:
    """The cheapest form of Q-learning that the config allows."""
    config = spec.config
    single_steps = config.core == "none" and config.window == 1 and not config.td_lambda
    return TransitionLearner(spec) if single_steps else QLearner(spec)
