"""Proximal policy optimisation (Schulman et al. 2017; for teams, Yu et al. 2022)."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensors
from marl.learners.actor_critic import ActorCritic, acting, real_steps, with_actor_share
from marl.learners.loss import Loss
from marl.ops import losses
from marl.ops.returns import gae


class PPOLearner(ActorCritic):
    """Computes a round's advantages once, and then takes several clipped gradient steps on them."""

    def prepare(self, batch: Tensors) -> Tensors:
        values = self.evaluate(batch, final=True, training=False).values
        rewards, discounts = self.rewards(batch)
        advantages = gae(rewards, discounts, values, real_steps(batch), self.config.gae_lambda)
        returns = advantages + values[:, :-1]

        if self.config.normalise_advantages:
            acted = acting(batch)
            count = tf.maximum(tf.reduce_sum(acted), 1.0)
            advantages -= tf.reduce_sum(advantages * acted) / count
            advantages /= tf.sqrt(tf.reduce_sum(tf.square(advantages) * acted) / count) + 1e-8
        else:
            advantages /= self.value_scale()

        old_log_prob, correction = self.acted_log_prob(batch)
        targets = {"returns": returns, "advantages": advantages * correction}
        return (
            with_actor_share(batch) | targets | {"old_log_prob": old_log_prob, "old_values": values[:, :-1]}
        )

    def loss(self, batch: Tensors) -> Loss:
        outputs = self.evaluate(batch, final=False, training=True)
        log_ratio = tf.where(acting(batch) > 0, outputs.log_prob - batch["old_log_prob"], 0.0)
        ratio = tf.exp(log_ratio)
        pg_loss = losses.clipped_surrogate(ratio, batch["advantages"], self.config.clip)

        if self.config.value_clip:
            clip = self.config.value_clip * self.value_scale()
            value_loss = losses.clipped_value_loss(
                outputs.values, batch["old_values"], batch["returns"], clip
            )
        else:
            value_loss = losses.td_loss(outputs.values, batch["returns"])

        approx_kl = ratio - 1 - log_ratio
        clipped = tf.cast(tf.abs(ratio - 1) > self.config.clip, tf.float32)
        return self.total(batch, outputs, pg_loss, value_loss, approx_kl=approx_kl, clip_fraction=clipped)
