"""HAPPO (Kuba et al. 2022): the agents do PPO one after another, on one advantage for the team.

An agent's advantage is weighted by how far the agents before it have moved the joint action's probability.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import tensorflow as tf

from marl import ops
from marl.learners import Loss, Networks, PPOLearner, Stage
from marl.learners.settings.ppo import HAPPOSettings
from marl.networks import ValueCritic
from marl.ops import Tensor, Tensors


class HAPPOLearner(PPOLearner):
    """Trains the critic first. Then each group of agents takes its turn, in a random order."""

    settings = HAPPOSettings

    def build_networks(self) -> Networks:
        critic = ValueCritic(self.config, self.spec.team, sharing="all")
        return {"agent": self.spec.agent_network(), "critic": critic}

    def stages(self) -> list[Stage]:
        turns = [
            Stage(f"actor{group}", partial(self.actor_loss, members), ["agent"], group=group)
            for group, members in enumerate(self.networks["agent"].groups.members)
        ]
        return [Stage("", self.loss, [name for name in self.networks if name != "agent"]), *turns]

    def values(self, batch: Tensors, training: bool = False) -> Tensor:
        """Give every agent the one value of the team."""
        values = super().values(batch, training)
        return tf.reduce_mean(values, axis=-1, keepdims=True) + tf.zeros_like(values)

    def loss(self, batch: Tensors) -> Loss:
        """Give the critic's loss."""
        values = self.policy(batch).values
        value_loss = self.value_loss(values, batch)
        metrics = {"value_loss": value_loss, "value_mean": self.in_reward_units(values)}
        return Loss(self.config.value_weight * value_loss, metrics)

    def actor_loss(self, members: np.ndarray, batch: Tensors) -> Loss:
        """Give the clipped loss of the agents whose turn it is."""
        outputs = self.policy(batch)
        is_member = np.isin(np.arange(self.spec.n_agents), members)
        share = batch["acting_share"] * (is_member / is_member.mean())

        log_ratio = self.log_ratio(outputs.log_prob, batch["old_log_prob"], batch)
        ratio = tf.exp(log_ratio)
        # Those whose turn is still to come have a ratio of 1, so this is the product over those before.
        others = tf.exp(tf.reduce_sum(tf.where(is_member, 0.0, log_ratio), axis=-1, keepdims=True))
        advantages = tf.stop_gradient(others) * batch["advantages"]
        policy_loss = share * ops.clipped_surrogate(ratio, advantages, self.config.clip)
        entropy = share * outputs.entropy

        total = self.actor_is_training * (policy_loss - self.config.entropy * entropy)
        approx_kl = share * (ratio - 1 - log_ratio)
        return Loss(total, {"policy_loss": policy_loss, "entropy": entropy, "approx_kl": approx_kl})
