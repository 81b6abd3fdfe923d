"""COMA (Foerster et al. 2018): an actor-critic with a counterfactual baseline for each agent.

The critic values each of an agent's actions with the other agents' fixed. The advantage of the action taken
is its value less the mean value under the agent's own policy.
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl import ops
from marl.agents import Sampling
from marl.learners import Learner, Loss, Networks
from marl.learners.settings.a2c import COMASettings
from marl.networks import (
    AgentNetwork,
    CriticInputs,
    DenseCritic,
    Joint,
    Lookup,
    PolicyHead,
    TeamCritic,
    TeamNetwork,
)
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec


class CounterfactualCritic(DenseCritic):
    """Gives features for each agent from the state, its own observation and the other agents' actions."""

    takes_joint = True

    def call(self, inputs: CriticInputs) -> Tensor:
        if "agent_id" in inputs.extras:
            ids = Lookup(np.eye(self.spec.n_agents, dtype=np.float32), inputs.agent)  # never written out
            inputs = inputs._replace(extras=inputs.extras | {"agent_id": ids})
        return self.mlp.over_parts([inputs.state[:, None], inputs.obs, *self.own_vectors(inputs)])


class COMALearner(Learner):
    """Trains the critic by TD(λ), and the policy by the counterfactual advantages."""

    settings = COMASettings
    config: COMASettings
    actor = Sampling

    @classmethod
    def agent_network(cls, config: COMASettings, team: TeamSpec) -> AgentNetwork:
        return TeamNetwork(config, team, PolicyHead(team, config.sharing, config.initial_std))

    def build_networks(self) -> Networks:
        critic = TeamCritic(self.config, self.spec.team, CounterfactualCritic, outputs=self.spec.n_actions)
        return {"agent": self.spec.agent_network(), "critic": critic}

    def q(self, batch: Tensors, actions: Tensor, target: bool = False) -> Tensor:
        """Give `[B, T + 1, N, A]`: the value of each action of each agent, beside the others' `actions`."""
        critic = (self.target_networks if target else self.networks)["critic"]
        chosen = tf.one_hot(actions, self.spec.n_actions)  # [B, T + 1, N, A]
        others = Joint(team=chosen, own=tf.zeros_like(chosen))
        if not critic.takes_joint:
            n = self.spec.n_agents
            shape = [*tf.unstack(tf.shape(actions)[:2]), n, n * self.spec.n_actions]
            others = tf.reshape(others.written_out(), shape)
        return critic.values(batch, self.networks["agent"], {"other_actions": others}, training=not target)

    def traced(self, batch: Tensors) -> Tensors:
        taken = batch["actions"][..., 0]
        return {"values": ops.pick(self.q(batch, taken), taken)}

    def loss(self, batch: Tensors) -> Loss:
        config = self.config
        mask = ops.real_steps(batch)
        log_probs = ops.log_softmax(self.outputs(batch).scores, batch["legal"])  # [B, T + 1, N, A]
        taken = batch["actions"][..., 0]

        # No action follows a sequence's last observation, so there one is drawn to bootstrap from.
        drawn = tf.argmax(log_probs + ops.gumbel(tf.shape(log_probs), batch["seed"]), -1, tf.int32)
        one_more = [[0, 0], [0, 1], [0, 0]]
        actions = tf.where(tf.pad(mask, one_more) > 0, tf.pad(taken, one_more), drawn)
        next_values = ops.pick(self.q(batch, actions, target=True), actions)
        rewards, discounts = self.rewards_and_discounts(batch)
        lam = self.trace_decay(batch, config.td_lambda)
        targets = ops.lambda_returns(rewards, discounts, next_values, mask, lam)

        q = self.q(batch, actions)[:, :-1]
        values = ops.pick(q, taken)
        value_loss = ops.td_loss(values, targets)

        log_probs = log_probs[:, :-1]
        probs = tf.exp(log_probs)
        share = batch["acting_share"]  # makes a mean over the agents one over those that acted
        policy_loss = -share * ops.pick(log_probs, taken) * ops.counterfactual_advantages(q, probs, taken)
        entropy = -share * tf.reduce_sum(probs * log_probs, axis=-1)
        bonus = config.entropy_at(self.progress) * entropy

        total = self.actor_is_training * (policy_loss - bonus) + config.value_weight * value_loss
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return Loss(total, metrics | self.td_metrics(values, targets))
