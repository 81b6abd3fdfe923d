"""MuZero's loss: the model is unrolled along the actions taken (Schrittwieser et al. 2020, appendix G)."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl.algorithms.muzero.config import joint_action_count
from marl.batch import Tensor, Tensors
from marl.learners.base import Learner
from marl.learners.loss import Loss, Term
from marl.networks.groups import merge_leading
from marl.ops import supports
from marl_envs.spec import Arrays


def scale_gradient(x: Tensor, factor: float) -> Tensor:
    """`x`, with its gradient multiplied by `factor`."""
    return factor * x + tf.stop_gradient((1 - factor) * x)


class MuZeroLearner(Learner):
    """Learns from the first step of each sequence. The rest of it supplies that step's targets."""

    def example(self) -> Arrays:
        batch = super().example()
        return batch | {
            "policy": np.zeros((*batch["mask"].shape, joint_action_count(self.spec.team)), np.float32)
        }

    def prepare(self, batch: Tensors) -> Tensors:
        """Sequences of one step, which holds its `targets` as `[B, 1, ...]`."""
        first = {key: batch[key][:, :1] for key in (*self.networks["agent"].input_layout, "mask", "weight")}
        targets = {key: value[:, None] for key, value in self.targets(batch).items()}
        return first | targets | {"importance": batch["importance"]}

    def targets(self, batch: Tensors) -> Tensors:
        """`actions` and `rewards [B, K]`; `values`, `known [B, K + 1]` and `policies [B, K + 1, J]`.

        After a termination the state is absorbing: any action earns 0 and leads to a value of 0. After a time
        limit or a cut nothing is `known`. Where no search was made, the policy is all zeros.
        """
        steps, joint = tf.range(self.config.unroll_steps + 1), self.networks["agent"].joint
        lengths = tf.reduce_sum(tf.cast(batch["mask"], tf.int32), axis=1, keepdims=True)
        ended = tf.reduce_any(batch["terminated"] & batch["mask"], axis=1, keepdims=True)
        real, inside = steps < lengths, tf.minimum(steps, tf.shape(batch["mask"])[1] - 1)
        rewards = tf.where(batch["mask"], self.rewards(batch)[0][..., 0], 0.0)
        taken = tf.reduce_sum(tf.gather(batch["actions"], inside, axis=1) * joint.strides, axis=[2, 3])
        # Seeded by the sample, so that there is no stream to save.
        seed = tf.cast([tf.reduce_sum(tf.where(real, taken, 0)), tf.reduce_sum(lengths)], tf.int64)
        drawn = tf.random.stateless_uniform(tf.shape(taken), seed, 0, joint.size, tf.int32)
        return {
            "actions": tf.where(real, taken, drawn)[:, :-1],
            "rewards": tf.where(real, tf.gather(rewards, inside, axis=1), 0.0)[:, :-1],
            "values": self._returns(batch, rewards, lengths, ended),
            "known": tf.cast(ended | (steps <= lengths), tf.float32),
            "policies": tf.where(real[..., None], tf.gather(batch["policy"], inside, axis=1), 0.0),
        }

    def loss(self, batch: Tensors) -> Loss:
        config, network, depth = self.config, self.networks["agent"], self.config.unroll_steps
        first = {key: value[:, 0] for key, value in batch.items() if value.shape.rank > 1}
        states = [network.representation({key: first[key] for key in network.input_layout}, training=True)]
        reward_logits = []
        for action in tf.unstack(first["actions"], depth, axis=1):
            state, logits = network.dynamics(scale_gradient(states[-1], 0.5), action)
            states.append(state)
            reward_logits.append(logits)
        policy_logits, value_logits = (
            tf.reshape(logits, [-1, depth + 1, logits.shape[1]])
            for logits in network.prediction(merge_leading(tf.stack(states, axis=1)))
        )
        shares = first["known"] * np.array([1] + [1 / depth] * depth, np.float32)
        values, rewards = (supports.encode(first[key], config.support) for key in ("values", "rewards"))
        parts = {
            "policy_loss": _cross_entropy(first["policies"], policy_logits, shares),
            "value_loss": _cross_entropy(values, value_logits, shares),
            "reward_loss": _cross_entropy(rewards, tf.stack(reward_logits, axis=1), shares[:, 1:]),
        }
        total = parts["policy_loss"] + config.value_weight * parts["value_loss"] + parts["reward_loss"]
        value, target, policy = supports.decode(value_logits[:, 0]), first["values"][:, 0], first["policies"]
        parts |= {
            "value_mean": self.rewards.raw_values(value),
            "target_mean": self.rewards.raw_values(target),
            "beyond_support": tf.cast(tf.abs(supports.squash(target)) > config.support, tf.float32),
            "search_entropy": -tf.reduce_sum(tf.math.xlogy(policy[:, 0], policy[:, 0]), axis=1),
        }
        return Loss(
            {"loss": Term(total[:, None, None])},
            {name: x[:, None, None] for name, x in parts.items()},
            tf.abs(supports.squash(value) - supports.squash(target)),
        )

    def _returns(self, batch: Tensors, rewards: Tensor, lengths: Tensor, ended: Tensor) -> Tensor:
        """The n-step returns of the first K + 1 steps. Only the observations that they end at are valued."""
        n, gamma, target = self.config.n_step, self.config.gamma, self.target_networks["agent"]
        starts = tf.range(self.config.unroll_steps + 1)
        stops = tf.minimum(starts + n, lengths)
        teams = {
            key: merge_leading(tf.gather(batch[key], stops, batch_dims=1)) for key in target.input_layout
        }
        values = tf.reshape(target.initial_inference(teams)["root_value"], tf.shape(stops))
        values = tf.where(ended & (stops == lengths), 0.0, values)

        def discounts(delays: Tensor) -> Tensor:
            return gamma ** tf.cast(tf.maximum(delays, 0), tf.float32)

        delays = tf.range(tf.shape(rewards)[1])[:, None] - starts
        summed = rewards @ tf.where((delays >= 0) & (delays < n), discounts(delays), 0.0)
        return tf.stop_gradient(summed + discounts(stops - starts) * values)


def _cross_entropy(targets: Tensor, logits: Tensor, shares: Tensor) -> Tensor:
    """`[B]`: the sum over steps of the cross-entropies of `[B, K, X]`, weighted by `shares [B, K]`."""
    return -tf.reduce_sum(shares[..., None] * targets * tf.nn.log_softmax(logits), axis=[1, 2])
