"""HAPPO (Kuba et al. 2022): the agents do PPO one after another, on one advantage for the team.

An agent's advantage is weighted by how far the agents before it have moved the joint action's probability.
A turn runs only its own actor, on its own agents' share of the batch.
"""

from __future__ import annotations

from functools import partial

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
        groups = range(len(self.networks["agent"].groups.members))
        turns = [Stage(f"actor{g}", partial(self.actor_loss, g), ["agent"], group=g) for g in groups]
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

    def before_turns(self, batch: Tensors) -> Tensors:
        """Start the `log_factor [B, T, 1]`: the sum of the log ratios of the agents that have moved."""
        return {"log_factor": tf.zeros_like(batch["reward"])[..., None]}

    def turn_batch(self, batch: Tensors, group: int) -> Tensors:
        return self._of_group(batch, group) if self.networks["agent"].agentwise else batch

    def actor_loss(self, group: int, batch: Tensors) -> Loss:
        """Give the clipped loss of the agents whose turn it is."""
        batch = ops.without_final(batch)
        log_ratio, entropy = self._log_ratio_and_entropy(batch, group, training=True)
        own = self._of_group(batch, group)
        share = own["acting_share"]

        ratio = tf.exp(log_ratio)
        advantages = tf.exp(batch["log_factor"]) * own["advantages"]
        policy_loss = share * ops.clipped_surrogate(ratio, advantages, self.config.clip)
        entropy = share * entropy
        bonus = self.config.entropy_at(self.progress) * entropy

        total = self.actor_is_training * (policy_loss - bonus)
        approx_kl = share * (ratio - 1 - log_ratio)
        return Loss(total, {"policy_loss": policy_loss, "entropy": entropy, "approx_kl": approx_kl})

    def after_turn(self, batch: Tensors, group: int) -> Tensors:
        log_ratio, _ = self._log_ratio_and_entropy(ops.without_final(batch), group, training=False)
        return {"log_factor": batch["log_factor"] + tf.reduce_sum(log_ratio, axis=-1, keepdims=True)}

    def _log_ratio_and_entropy(self, batch: Tensors, group: int, training: bool) -> tuple[Tensor, Tensor]:
        """Give both as `[B, T, n]`, for the n agents of a group."""
        agent = self.networks["agent"]
        own = self._of_group(batch, group)
        scores = agent.unroll_group(batch, group, training).scores
        policy = agent.head.of_group(group).distribution(scores, own.get("legal"))
        log_prob, entropy = policy.log_prob_and_entropy(own)
        return self.log_ratio(log_prob, own["old_log_prob"], own), entropy

    def _of_group(self, batch: Tensors, group: int) -> Tensors:
        return ops.of_agents(batch, self.networks["agent"].groups.members[group].tolist())
