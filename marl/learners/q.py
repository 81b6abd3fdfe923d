"""Q-learning for a team: IQL, VDN, QMIX, any other mixer, and DQN."""

from __future__ import annotations

from dataclasses import replace

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.learners.base import Learner, Networks
from marl.learners.loss import Loss, Term
from marl.learners.mixing import TeamValues, q_networks
from marl.learners.rewards import Rewards
from marl.ops import losses, returns


class QLearner(Learner):
    """Fits the value of the actions taken to a return that bootstraps from the target copy.

    With a mixer there is one TD error a step, and without one an error for each agent. A dead agent then
    keeps learning the value of doing nothing, because the team's rewards go on.
    """

    def build_networks(self) -> Networks:
        return q_networks(self.config, self.spec.agent_network())

    def loss(self, batch: Tensors) -> Loss:
        packing = self.packing(batch)
        online = TeamValues(self.networks, batch, packing, training=True)
        target = TeamValues(self.target_networks, batch, packing, training=False)
        return self.with_penalty(self.objective(batch, online, target), online)

    def objective(self, batch: Tensors, online: TeamValues, target: TeamValues) -> Loss:
        """The TD loss, given the values of the trained copy and of the target copy."""
        next_actions = (online if self.config.double_q else target).greedy()
        targets = self.returns(batch, target.value(next_actions))
        return td_objective(online.value(online.taken), targets, self.rewards, self.config.huber)

    def returns(self, batch: Tensors, values: Tensor) -> Tensor:
        """The n-step or TD(λ) returns `[B, T, n]` that bootstrap from `values [B, T + 1, n]`."""
        rewards, discounts = self.rewards(batch)
        mask = tf.cast(batch["mask"], tf.float32)[..., None]
        if self.config.n_step:
            return returns.n_step_returns(rewards, discounts, values, mask, self.config.n_step)
        return returns.lambda_returns(rewards, discounts, values, mask, self.config.td_lambda)

    def with_penalty(self, loss: Loss, online: TeamValues) -> Loss:
        """Add CQL's term, which lowers the values of actions that a dataset does not show.

        It is on each agent's own values, so its cost does not grow with the joint action space.
        """
        if not self.config.cql_weight:
            return loss
        steps = tf.shape(online.taken)[1]
        gaps = losses.conservative_penalty(online.q[:, :steps], online.legal[:, :steps], online.taken)
        return replace(loss, terms=loss.terms | {"cql_gap": Term(gaps, self.config.cql_weight)})


def td_objective(values: Tensor, targets: Tensor, rewards: Rewards, huber: float | None = None) -> Loss:
    """The TD loss of `values [B, T, n]`, with its usual metrics in the env's own reward units."""
    errors = tf.abs(values - targets)
    metrics = {
        "td_error": errors,
        "q_mean": rewards.raw_values(values),
        "target_mean": rewards.raw_values(targets),
    }
    return Loss({"loss": Term(losses.td_loss(values, targets, huber))}, metrics, errors)
