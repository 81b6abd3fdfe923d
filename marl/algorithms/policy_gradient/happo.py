"""HAPPO (Kuba et al. 2022)."""

from __future__ import annotations

from functools import partial

import numpy as np
import tensorflow as tf

from marl.batch import Tensors
from marl.learners.actor_critic import PolicyOutputs, actor_share, actor_terms, log_ratios
from marl.learners.base import Networks
from marl.learners.loss import Loss, Term
from marl.learners.ppo import PPOLearner, value_loss
from marl.learners.stages import Stage, Turn
from marl.networks.factories import value_network
from marl.ops.losses import clipped_surrogate


class HAPPOLearner(PPOLearner):
    """The agents do PPO one after another on one joint advantage, weighted by how the others have moved."""

    staged = ("agent",)

    def build_networks(self) -> Networks:
        critic = value_network(self.config.replaced(sharing="all"), self.spec.team)
        return {"agent": self.spec.agent_network(), "critic": critic}

    def evaluate(self, batch: Tensors, final: bool, training: bool) -> PolicyOutputs:
        """Every agent gets the one value of the team."""
        outputs = super().evaluate(batch, final, training)
        team_value = tf.reduce_mean(outputs.values, axis=-1, keepdims=True)
        return outputs._replace(values=team_value + tf.zeros_like(outputs.values))

    def loss(self, batch: Tensors) -> Loss:
        """The critic's loss."""
        outputs = self.policy(batch)
        term = Term(value_loss(self, batch, outputs), self.config.value_weight, tf.square(self.value_scale()))
        return Loss({"value_loss": term}, {"value_mean": self.rewards.raw_values(outputs.values)})

    def extra_stages(self) -> list[Stage]:
        groups = enumerate(self.networks["agent"].groups.members)
        return [Turn(f"actor{g}", partial(self.actor_loss, own), ["agent"], group=g) for g, own in groups]

    def actor_loss(self, members: np.ndarray, batch: Tensors) -> Loss:
        """The clipped loss of the agents whose turn it is."""
        outputs, is_member = self.policy(batch), np.isin(np.arange(self.spec.n_agents), members)
        log_ratio = log_ratios(batch, outputs, "old_log_prob")
        # Those whose turn is still to come have a ratio of 1, so this is the product over those before.
        others = tf.exp(tf.reduce_sum(tf.where(is_member, 0.0, log_ratio), axis=-1, keepdims=True))
        ratio = tf.exp(log_ratio)
        pg_loss = clipped_surrogate(ratio, tf.stop_gradient(others) * batch["advantages"], self.config.clip)

        share = actor_share(batch) * (is_member / is_member.mean())
        policy, entropy = actor_terms(self, pg_loss * share, outputs.entropy * share)
        return Loss(
            {"policy_loss": policy, "entropy": entropy}, {"approx_kl": (ratio - 1 - log_ratio) * share}
        )
