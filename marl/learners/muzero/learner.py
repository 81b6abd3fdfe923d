"""MuZero's loss: the model is unrolled along the actions taken (Schrittwieser et al. 2020, appendix G)."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl import ops
from marl.agents import TreeSearch
from marl.learners import Learner, Loss
from marl.learners.muzero.network import MuZeroNetwork
from marl.learners.settings.muzero import MuZeroSettings
from marl.networks import AgentNetwork, merge_leading
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec


class MuZeroLearner(Learner):
    """Learns from the first step of each sequence. The rest of it supplies that step's targets."""

    settings = MuZeroSettings
    config: MuZeroSettings
    actor = TreeSearch

    @classmethod
    def agent_network(cls, config: MuZeroSettings, team: TeamSpec) -> AgentNetwork:
        return MuZeroNetwork(config, team)

    def targets(self, batch: Tensors) -> Tensors:
        """Give `actions` and `rewards [B, K]`; `values`, `known [B, K + 1]` and `policies [B, K + 1, J]`.

        After a termination the state is absorbing: any action earns 0 and leads to a value of 0. After a time
        limit or a cut nothing is `known`. Where no search was made, the policy is all zeros.
        """
        joint = self.networks["agent"].joint
        steps = tf.range(self.config.unroll_steps + 1)
        lengths = tf.reduce_sum(tf.cast(batch["mask"], tf.int32), axis=1, keepdims=True)
        ended = tf.reduce_any(batch["terminated"] & batch["mask"], axis=1, keepdims=True)
        real = steps < lengths
        inside = tf.minimum(steps, tf.shape(batch["mask"])[1] - 1)
        rewards = tf.where(batch["mask"], tf.stop_gradient(self.reward(batch))[..., 0], 0.0)
        taken = tf.reduce_sum(tf.gather(batch["actions"], inside, axis=1) * joint.strides, axis=[2, 3])
        drawn = tf.random.stateless_uniform(tf.shape(taken), batch["seed"], 0, joint.size, tf.int32)
        return {
            "actions": tf.where(real, taken, drawn)[:, :-1],
            "rewards": tf.where(real, tf.gather(rewards, inside, axis=1), 0.0)[:, :-1],
            "values": self._returns(batch, rewards, lengths, ended),
            "known": tf.cast(ended | (steps <= lengths), tf.float32),
            "policies": tf.where(real[..., None], tf.gather(batch["policy"], inside, axis=1), 0.0),
        }

    def loss(self, batch: Tensors) -> Loss:
        config = self.config
        network = self.networks["agent"]
        depth = config.unroll_steps
        targets = self.targets(batch)

        root = {key: x[:, 0] for key, x in self._observations(batch).items()}
        states = [network.representation(root, training=True)]
        reward_logits = []
        for action in tf.unstack(targets["actions"], depth, axis=1):
            state, logits = network.dynamics(scale_gradient(states[-1], 0.5), action)
            states.append(state)
            reward_logits.append(logits)
        predicted = network.prediction(merge_leading(tf.stack(states, axis=1)))
        policy_logits, value_logits = (tf.reshape(x, [-1, depth + 1, x.shape[1]]) for x in predicted)

        shares = targets["known"] * np.array([1] + [1 / depth] * depth, np.float32)
        values = ops.to_support(targets["values"], config.support)
        rewards = ops.to_support(targets["rewards"], config.support)
        policy_loss = cross_entropy(targets["policies"], policy_logits, shares)
        value_loss = cross_entropy(values, value_logits, shares)
        reward_loss = cross_entropy(rewards, tf.stack(reward_logits, axis=1), shares[:, 1:])
        total = policy_loss + config.value_weight * value_loss + reward_loss

        value = ops.from_support(value_logits[:, 0])
        target = targets["values"][:, 0]
        policy = targets["policies"][:, 0]
        metrics = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "reward_loss": reward_loss,
            "value_mean": self.in_reward_units(value),
            "target_mean": self.in_reward_units(target),
            "beyond_support": tf.cast(tf.abs(ops.squash(target)) > config.support, tf.float32),
            "search_entropy": -tf.reduce_sum(tf.math.xlogy(policy, policy), axis=1),
        }
        errors = tf.abs(ops.squash(value) - ops.squash(target))
        return Loss(total[:, None], {name: x[:, None, None] for name, x in metrics.items()}, errors[:, None])

    def traced(self, batch: Tensors) -> Tensors:
        """Give the model's value and prior at each step, before any search."""
        steps = {key: merge_leading(x) for key, x in self._observations(batch).items()}
        root = self.networks["agent"].initial_inference(steps)
        shape = tf.shape(batch["mask"])
        prior = tf.reshape(tf.nn.softmax(root["root_logits"]), [shape[0], shape[1], -1])
        return {"team_value": tf.reshape(root["root_value"], shape), "prior": prior}

    def _observations(self, batch: Tensors) -> Tensors:
        """Give the arrays `[B, T + 1, N, ...]` that the model reads."""
        seen = batch | {"alive": batch[ops.presence_key(self.spec.team)]}
        return {key: seen[key] for key in self.networks["agent"].input_layout}

    def _returns(self, batch: Tensors, rewards: Tensor, lengths: Tensor, ended: Tensor) -> Tensor:
        """Give the n-step returns of the first K + 1 steps. Only their last observations are valued."""
        n = self.config.n_step
        starts = tf.range(self.config.unroll_steps + 1)
        stops = tf.minimum(starts + n, lengths)
        last = {
            k: merge_leading(tf.gather(x, stops, batch_dims=1)) for k, x in self._observations(batch).items()
        }
        values = tf.reshape(
            self.target_networks["agent"].initial_inference(last)["root_value"], tf.shape(stops)
        )
        values = tf.where(ended & (stops == lengths), 0.0, values)

        def discounts(delays: Tensor) -> Tensor:
            return self.config.gamma ** tf.cast(tf.maximum(delays, 0), tf.float32)

        delays = tf.range(tf.shape(rewards)[1])[:, None] - starts
        summed = rewards @ tf.where((delays >= 0) & (delays < n), discounts(delays), 0.0)
        return tf.stop_gradient(summed + discounts(stops - starts) * values)


def scale_gradient(x: Tensor, factor: float) -> Tensor:
    """Give `x`, with its gradient multiplied by `factor`."""
    return factor * x + tf.stop_gradient((1 - factor) * x)


def cross_entropy(targets: Tensor, logits: Tensor, shares: Tensor) -> Tensor:
    """Give `[B]`: the sum over steps of the cross-entropies of `[B, K, X]`, weighted by `shares [B, K]`."""
    return -tf.reduce_sum(shares[..., None] * targets * tf.nn.log_softmax(logits), axis=[1, 2])
