"""Advantage actor-critic (Mnih et al. 2016): one gradient step on each round. A3C does so on workers.

loss = −log π(a | o) A + value_weight (V − return)² − entropy H(π)
"""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.learners import ActorCritic, Loss, PolicyOutputs
from marl.learners.settings.a2c import A2CSettings
from marl.ops import Tensor, Tensors


class A2CLearner(ActorCritic):
    """Raises the log-probability of each action by its advantage."""

    settings = A2CSettings
    config: A2CSettings

    def returns_and_advantages(self, batch: Tensors, values: Tensor) -> tuple[Tensor, Tensor]:
        """Give the critic's targets and the advantages `[B, T, N]`, from its `values [B, T + 1, N]`."""
        config = self.config
        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = self.reward_scaling.bootstrap_truncated_agents(rewards, values, batch)
        mask = ops.real_steps(batch)
        if config.n_step:
            n = min(config.n_step, config.schedule.sequence_steps)
            returns = ops.n_step_returns(rewards, discounts, values, mask, n)
        else:
            lam = self.trace_decay(batch, config.gae_lambda or 0.0)
            returns = ops.lambda_returns(rewards, discounts, values, mask, lam)
        return returns, (returns - values[:, :-1]) * self.behaviour_correction(batch)

    def prepare(self, batch: Tensors) -> Tensors:
        returns, advantages = self.returns_and_advantages(batch, self.values(batch))
        return batch | {"returns": returns, "advantages": advantages}

    def loss(self, batch: Tensors) -> Loss:
        return self.objective(batch, self.policy(batch))

    def objective(self, batch: Tensors, outputs: PolicyOutputs) -> Loss:
        """Give the loss of a batch that has its `returns` and `advantages`."""
        config = self.config
        share = batch["acting_share"]  # makes a mean over the agents one over those that acted
        scale = self.value_scale()

        policy_loss = -share * outputs.log_prob * batch["advantages"] / scale
        value_loss = ops.td_loss(outputs.values, batch["returns"]) / tf.square(scale)
        entropy = share * outputs.entropy
        bonus = config.entropy_at(self.progress) * entropy

        total = self.actor_is_training * (policy_loss - bonus) + config.value_weight * value_loss
        metrics = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "log_ratio": share * tf.abs(self.log_ratio(outputs.log_prob, batch["log_prob"], batch)),
            "value_mean": self.in_reward_units(outputs.values),
        }
        return Loss(total, metrics)
