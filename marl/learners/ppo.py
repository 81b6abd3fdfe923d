"""Proximal policy optimisation (Schulman et al. 2017), and for teams IPPO and MAPPO (Yu et al. 2022).

They differ in what the critic reads: an agent's observation, or the state.

    return = the λ-return of the standardised rewards
    A      = return − V, which is GAE, standardised over the round
    ratio  = π(a | o) / π_old(a | o)
    loss   = −min(ratio A, clip(ratio) A) + c_v (V − return)² / σ² − c_H H(π)

c_v and c_H are the keys `value_weight` and `entropy`, and σ is the running deviation of the returns.
With `value_clip`, V's error is clipped around the old V.
Only the agents that acted train the policy. The critic learns the team's return for all, dead or not.
"""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.learners import ActorCritic, Loss
from marl.learners.settings.ppo import PPOSettings
from marl.ops import Tensor, Tensors


class PPOLearner(ActorCritic):
    """Computes a round's advantages once, and then takes several clipped gradient steps on them."""

    settings = PPOSettings
    config: PPOSettings

    def target(self, batch: Tensors) -> Tensor:
        """Give the λ-returns `[B, T, N]`. The critic learns them, and the advantages come from them."""
        values = self.values(batch)
        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = self.reward_scaling.bootstrap_truncated_agents(rewards, values, batch)
        mask = ops.real_steps(batch)
        lam = self.trace_decay(batch, self.config.gae_lambda)
        return ops.lambda_returns(rewards, discounts, values, mask, lam)

    def prepare(self, batch: Tensors) -> Tensors:
        """Add the `returns`, `advantages`, `old_log_prob` and `old_values`, each `[B, T, N]`."""
        values = self.values(batch)[:, :-1]
        returns = self.as_constant_like(values, self.target(batch), batch, "target")
        advantages = (returns - values) * ops.real_steps(batch)

        if self.config.normalise_advantages:
            acted = ops.acting(batch)
            count = tf.maximum(tf.reduce_sum(acted), 1.0)
            advantages -= tf.reduce_sum(advantages * acted) / count
            advantages /= tf.sqrt(tf.reduce_sum(tf.square(advantages) * acted) / count) + 1e-8
        else:
            advantages /= self.value_scale()

        return batch | {
            "returns": returns,
            "advantages": advantages * self.behaviour_correction(batch),  # 1, unless ε or noise is added
            "old_log_prob": self.old_log_prob(batch),
            "old_values": values,
        }

    def loss(self, batch: Tensors) -> Loss:
        """Give the clipped policy loss, plus the value loss, minus the entropy bonus."""
        config = self.config
        outputs = self.policy(batch)
        share = batch["acting_share"]  # makes a mean over the agents one over those that acted

        log_ratio = self.log_ratio(outputs.log_prob, batch["old_log_prob"], batch)
        ratio = tf.exp(log_ratio)
        policy_loss = share * ops.clipped_surrogate(ratio, batch["advantages"], config.clip)
        value_loss = self.value_loss(outputs.values, batch)
        entropy = share * outputs.entropy
        bonus = config.entropy_at(self.progress) * entropy

        total = self.actor_is_training * (policy_loss - bonus) + config.value_weight * value_loss
        metrics = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": share * (ratio - 1 - log_ratio),
            "clip_fraction": share * tf.cast(tf.abs(ratio - 1) > config.clip, tf.float32),
            "value_mean": self.in_reward_units(outputs.values),
        }
        return Loss(total, metrics)

    def value_loss(self, values: Tensor, batch: Tensors) -> Tensor:
        """Give the critic's squared error `[B, T, N]` in its own unit, clipped if the config says so."""
        scale = self.value_scale()
        if not self.config.value_clip:
            return ops.td_loss(values, batch["returns"]) / tf.square(scale)
        clip = self.config.value_clip * scale
        return ops.clipped_value_loss(values, batch["old_values"], batch["returns"], clip) / tf.square(scale)
