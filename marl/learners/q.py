"""Q-learning for a team: IQL, VDN, QMIX, any other mixer, and DQN."""

from __future__ import annotations

from dataclasses import replace

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.q import QSettings
from marl.learners.base import Learner, Networks, fitted, real_steps, rewards_and_discounts
from marl.learners.loss import Loss, Term
from marl.learners.mixing import TeamValues, q_networks
from marl.learners.rewards import Rewards
from marl.networks import scope
from marl.ops import losses, returns


class QLearner(Learner):
    """Fits the value of the actions taken to a return that bootstraps from the target copy.

    With a mixer there is one TD error a step, and without one an error for each agent. A dead agent then
    keeps learning the value of doing nothing, because the team's rewards go on.
    """

    settings_kind = QSettings

    def build_networks(self) -> Networks:
        return q_networks(self.config, self.spec.agent_network())

    def values(self, batch: Tensors, target: bool = False) -> TeamValues:
        """The values of the trained copy, or of the target copy. Each is computed once for a batch."""
        networks, packing = self.target_networks if target else self.networks, self.packing(batch)
        return scope.once(("values", target), batch, lambda: TeamValues(networks, batch, packing, not target))

    def target(self, batch: Tensors) -> Tensor:
        """What the values of the actions taken should be: `[B, T, 1]`, or `[B, T, N]` without a mixer."""
        online, target = self.values(batch), self.values(batch, target=True)
        next_actions = (online if self.config.double_q else target).greedy()
        return td_returns(self, batch, target.value(next_actions))

    def loss(self, batch: Tensors) -> Loss:
        """The squared TD error of each step, to which further terms can be added."""
        targets, online = self.target(batch), self.values(batch)
        values = online.value(online.taken)
        targets = fitted(targets, values, batch, "target")
        return with_penalty(self, td_objective(values, targets, self.rewards, self.config.huber), online)


def td_returns(learner: Learner, batch: Tensors, values: Tensor) -> Tensor:
    """The n-step or TD(λ) returns `[B, T, n]` that bootstrap from `values [B, T + 1, n]`."""
    rewards, discounts = rewards_and_discounts(learner, batch)
    rewards = fitted(rewards, values, batch, "reward")
    mask = real_steps(batch)
    if learner.config.n_step:
        return returns.n_step_returns(rewards, discounts, values, mask, learner.config.n_step)
    return returns.lambda_returns(rewards, discounts, values, mask, learner.config.td_lambda)


def with_penalty(learner: Learner, loss: Loss, online: TeamValues) -> Loss:
    """Add CQL's term, which lowers the values of actions that a dataset does not show.

    It is on each agent's own values, so its cost does not grow with the joint action space.
    """
    if not learner.config.cql_weight:
        return loss
    steps = tf.shape(online.taken)[1]
    gaps = losses.conservative_penalty(online.q[:, :steps], online.legal[:, :steps], online.taken)
    return replace(loss, terms=loss.terms | {"cql_gap": Term(gaps, learner.config.cql_weight)})


def td_objective(values: Tensor, targets: Tensor, rewards: Rewards, huber: float | None = None) -> Loss:
    """The TD loss of `values [B, T, n]`, with its usual metrics in the env's own reward units."""
    errors = tf.abs(values - targets)
    metrics = {
        "td_error": errors,
        "q_mean": rewards.raw_values(values),
        "target_mean": rewards.raw_values(targets),
    }
    return Loss({"loss": Term(losses.td_loss(values, targets, huber))}, metrics, errors)
