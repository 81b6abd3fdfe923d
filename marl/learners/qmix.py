"""Q-learning for a team: QMIX (Rashid et al. 2018), and VDN, QPLEX, Qatten, IQL and DQN.

They differ in their mixer, which turns the agents' values into the team's, and in their defaults.

    V′     = Q_tot′(s′, argmax Q(o′))            Q_tot′ is the target networks' value
    target = r + γ ((1 − λ) V′ + λ target′)      λ is 0.6 by default; DQN takes 5-step returns instead
    loss   = (Q_tot(s, a) − target)²

Rewards are standardised first. A mixer gets 0 as the value of a dead agent.
Without a mixer each agent has a target and a loss of its own. A dead agent then keeps learning the value of
doing nothing, because the team's rewards go on.
"""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.agents import EpsilonGreedy
from marl.learners import Learner, Loss, Networks, TeamValues, q_networks
from marl.learners.settings.qmix import QSettings
from marl.networks import AgentNetwork, QHead, TeamNetwork
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec


class QLearner(Learner):
    """Fits the value of the actions taken to a return that bootstraps from the target networks."""

    settings = QSettings
    config: QSettings
    actor = EpsilonGreedy

    @classmethod
    def agent_network(cls, config: QSettings, team: TeamSpec) -> AgentNetwork:
        return TeamNetwork(config, team, QHead(team, config.dueling))

    def build_networks(self) -> Networks:
        """Make the agents' network and, if the config names one, the "mixer" and its "state" encoder."""
        return q_networks(self.config, self.spec.agent_network())

    def values(self, batch: Tensors, target: bool = False) -> TeamValues:
        """Run the online networks, or the target ones, over a batch."""
        return TeamValues(self.target_networks if target else self.networks, batch, training=not target)

    def greedy_actions(self, batch: Tensors) -> Tensor:
        """Choose each agent's best legal action: by the online network in double Q-learning."""
        return self.values(batch, target=not self.config.double_q).greedy()

    def state_values(self, batch: Tensors) -> Tensor:
        """Value the greedy actions by the target networks, at each of the batch's observations."""
        return self.values(batch, target=True).value(self.greedy_actions(batch))

    @property
    def bootstraps_last_only(self) -> bool:
        """Whether each sequence is one n-step transition, so that only its last observation needs a value.

        An agent that learns from its own reward alone can be truncated sooner, and bootstraps there.
        """
        return self.config.on_transitions and self.config.own_reward != 1

    def target(self, batch: Tensors) -> Tensor:
        """Give the targets of the taken actions' values: `[B, T, 1]`, or `[B, T, N]` without a mixer."""
        config = self.config
        last_only = self.bootstraps_last_only
        values = self.state_values(ops.last_observation(batch) if last_only else batch)
        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = self.as_constant_like(values, rewards, batch, "reward")
        rewards = self.reward_scaling.bootstrap_truncated_agents(rewards, values, batch)
        mask = ops.real_steps(batch)
        if last_only:
            return ops.sequence_return(rewards, discounts, values, mask)
        if config.n_step:
            return ops.n_step_returns(rewards, discounts, values, mask, config.n_step)
        lam = self.trace_decay(batch, config.td_lambda, values) if config.td_lambda else 0.0
        return ops.lambda_returns(rewards, discounts, values, mask, lam)

    def loss(self, batch: Tensors) -> Loss:
        """Give the squared TD error of each step."""
        targets = self.target(batch)
        if self.config.on_transitions:  # a sequence is one n-step transition, from its first step
            batch = ops.first_step(batch)
            targets = ops.at_steps(targets, batch)

        online = self.values(batch)
        values = online.value(online.taken)
        targets = self.as_constant_like(values, targets, batch, "target")
        td_loss = ops.td_loss(values, targets, self.config.huber)
        loss = Loss(td_loss, self.td_metrics(values, targets), errors=tf.abs(values - targets))
        return self.with_cql(loss, batch)

    def with_cql(self, loss: Loss, batch: Tensors) -> Loss:
        """Add CQL's penalty (Kumar et al. 2020), which lowers the values of actions that a dataset lacks.

        It is on each agent's own values, so its cost does not grow with the joint action space.
        """
        if not self.config.cql_weight:
            return loss
        online = self.values(batch)
        q = ops.at_steps(online.q, batch)
        gap = ops.conservative_penalty(q, ops.at_steps(online.legal, batch), online.taken)
        return Loss(loss.total + self.config.cql_weight * gap, loss.metrics | {"cql_gap": gap}, loss.errors)
