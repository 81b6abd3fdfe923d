"""Proximal policy optimisation (Schulman et al. 2017; for teams, Yu et al. 2022)."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.policy import PPOConfig
from marl.learners.actor_critic import (
    ActorCritic,
    PolicyOutputs,
    acting,
    log_ratios,
    with_actor_share,
)
from marl.learners.base import fitted, real_steps, rewards_and_discounts
from marl.learners.loss import Loss
from marl.networks import scope
from marl.ops import losses
from marl.ops.returns import lambda_returns


class PPOLearner(ActorCritic):
    """Computes a round's advantages once, and then takes several clipped gradient steps on them."""

    settings_kind = PPOConfig

    def policy(self, batch: Tensors) -> PolicyOutputs:
        """The `log_prob` of the actions taken, the `entropy` and `values`, all `[B, T, N]`, and `hidden`."""
        return scope.once("policy", batch, lambda: self.evaluate(batch, final=False, training=True))

    def values(self, batch: Tensors) -> Tensor:
        """The critic's values `[B, T + 1, N]` in the rewards' units, to bootstrap from."""
        return scope.once("values", batch, lambda: self.evaluate(batch, final=True, training=False).values)

    def target(self, batch: Tensors) -> Tensor:
        """The λ-returns `[B, T, N]`. The critic learns them, and less its values they are the advantages."""
        values = self.values(batch)
        rewards, discounts = rewards_and_discounts(self, batch)
        return lambda_returns(rewards, discounts, values, real_steps(batch), self.config.gae_lambda)

    def prepare(self, batch: Tensors) -> Tensors:
        """Adds the `returns`, `advantages`, `old_log_prob` and `old_values`, each `[B, T, N]`."""
        values = self.values(batch)
        advantages = (fitted(self.target(batch), values, batch, "target") - values[:, :-1]) * real_steps(
            batch
        )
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
        """The clipped policy loss, the value loss and the entropy bonus, to which terms can be added."""
        outputs = self.policy(batch)
        log_ratio = log_ratios(batch, outputs, "old_log_prob")
        ratio = tf.exp(log_ratio)
        pg_loss = losses.clipped_surrogate(ratio, batch["advantages"], self.config.clip)

        approx_kl = ratio - 1 - log_ratio
        clipped = tf.cast(tf.abs(ratio - 1) > self.config.clip, tf.float32)
        metrics = {"approx_kl": approx_kl, "clip_fraction": clipped}
        return self.total(batch, outputs, pg_loss, value_loss(self, batch, outputs), **metrics)


def value_loss(learner: PPOLearner, batch: Tensors, outputs: PolicyOutputs) -> Tensor:
    """`[B, T, N]`: the critic's squared error, clipped if the config says so."""
    if not learner.config.value_clip:
        return losses.td_loss(outputs.values, batch["returns"])
    clip = learner.config.value_clip * learner.value_scale()
    return losses.clipped_value_loss(outputs.values, batch["old_values"], batch["returns"], clip)
