"""Advantage actor-critic (Mnih et al. 2016): one gradient step on each round."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.learners.actor_critic import (
    ActorCritic,
    PolicyOutputs,
    log_ratios,
    with_actor_share,
)
from marl.learners.base import real_steps
from marl.learners.loss import Loss
from marl.ops import losses, returns


class A2CLearner(ActorCritic):
    """Raises the log-probability of each action by its advantage."""

    def prepare(self, batch: Tensors) -> Tensors:
        targets, advantages = self.targets(batch, self.evaluate(batch, final=True, training=False))
        return with_actor_share(batch) | {"returns": targets, "advantages": advantages}

    def targets(self, batch: Tensors, outputs: PolicyOutputs) -> tuple[Tensor, Tensor]:
        """The value targets and the advantages `[B, T, N]`, in the rewards' units."""
        inputs = (*self.rewards(batch), outputs.values, real_steps(batch))
        if self.config.n_step:
            targets = returns.n_step_returns(*inputs, min(self.config.n_step, self.config.rollout_steps))
        else:
            targets = returns.lambda_returns(*inputs, self.config.gae_lambda)
        return targets, (targets - outputs.values[:, :-1]) * self.acted_log_prob(batch)[1]

    def loss(self, batch: Tensors) -> Loss:
        return self.objective(batch, self.evaluate(batch, final=False, training=True))

    def objective(self, batch: Tensors, outputs: PolicyOutputs) -> Loss:
        """The loss of a batch that has its `returns` and `advantages`."""
        pg_loss = -(outputs.log_prob * batch["advantages"] / self.value_scale())
        value_loss = losses.td_loss(outputs.values, batch["returns"])
        lag = tf.abs(log_ratios(batch, outputs, "log_prob"))
        return self.total(batch, outputs, pg_loss, value_loss, log_ratio=lag)
