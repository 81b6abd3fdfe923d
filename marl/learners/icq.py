"""Implicit constraint Q-learning (Yang et al. 2021), which values only the actions that a dataset holds.

    ρ′          = softmax(Q_tot′(s′, a′) / value_temperature)      a′ is the logged action that came next
    target      = r + γ ((1 − λ) ρ′ Q_tot′(s′, a′) + λ target′)
    critic loss = (Q_tot(s, a) − target)²
    A_i         = Q_i(o_i, a_i) − Σ_b π(b | o_i) Q_i(o_i, b)
    policy loss = −softmax(A_i / (temperature σ)) log π(a_i | o_i)

Each softmax is over the batch, and is scaled to a mean of 1. So the policy is a clone of the data that
prefers its better actions. Unlike the paper's, the advantages are in units of σ, their root mean square, so
that one temperature suits any task. With `own_reward` there is no mixer, and each agent has its own target.
"""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.agents import Sampling
from marl.learners import Learner, Loss, Networks, TeamValues, q_networks
from marl.learners.settings.icq import ICQSettings
from marl.networks import AgentNetwork, PolicyHead, QHead, TeamNetwork
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec

LARGEST_EXPONENT = 4.0  # so that no single step takes a whole batch's weight


def batch_softmax(x: Tensor, counts: Tensor) -> Tensor:
    """Give weights in proportion to exp(x), whose mean is 1 over the entries where `counts` is 1."""
    counts += tf.zeros_like(x)
    weights = tf.exp(tf.clip_by_value(x, -20.0, LARGEST_EXPONENT))
    return weights * tf.math.divide_no_nan(tf.reduce_sum(counts), tf.reduce_sum(counts * weights))


class ICQLearner(Learner):
    """Learns the values of the data's own policy, and clones the actions that they favour."""

    settings = ICQSettings
    config: ICQSettings
    actor = Sampling

    @classmethod
    def agent_network(cls, config: ICQSettings, team: TeamSpec) -> AgentNetwork:
        return TeamNetwork(config, team, PolicyHead(team, config.sharing, initial_std=1.0))

    def build_networks(self) -> Networks:
        team = self.spec.team
        values = q_networks(self.config, TeamNetwork(self.config, team, QHead(team, dueling=True)))
        return values | {"critic": values["agent"], "agent": self.spec.agent_network()}

    def values(self, batch: Tensors, target: bool = False) -> TeamValues:
        """Run the critic and the mixer, or their targets, over a batch."""
        networks = self.target_networks if target else self.networks
        return TeamValues(networks, batch, training=not target, agent="critic")

    def target(self, batch: Tensors) -> Tensor:
        """Give the targets of the logged actions' values: `[B, T, 1]`, or `[B, T, N]` without a mixer."""
        mask = ops.real_steps(batch)
        one_more = [[0, 0], [0, 1], [0, 0]]
        # No action follows a sequence's last observation, so there the policy's stands in.
        own = ops.best_legal(self.outputs(batch).scores, batch["legal"])
        actions = tf.where(tf.pad(mask, one_more) > 0, tf.pad(batch["actions"][..., 0], one_more), own)
        values = self.values(batch, target=True).value(actions)
        values *= batch_softmax(
            values / self.config.value_temperature, ops.real_observations(batch)[..., None]
        )

        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = self.as_constant_like(values, rewards, batch, "reward")
        rewards = self.reward_scaling.bootstrap_truncated_agents(rewards, values, batch)
        return ops.lambda_returns(rewards, discounts, values, mask, self.config.td_lambda)

    def loss(self, batch: Tensors) -> Loss:
        """Give the critic's squared TD error, plus the weighted cross-entropy of the logged actions."""
        critic = self.values(batch)
        values = critic.value(critic.taken)
        targets = self.as_constant_like(values, self.target(batch), batch, "target")
        critic_loss = ops.td_loss(values, targets)

        log_probs = ops.log_softmax(self.outputs(batch).scores, critic.legal)[:, :-1]
        advantages = ops.counterfactual_advantages(critic.q[:, :-1], tf.exp(log_probs), critic.taken)
        acted = ops.acting(batch)
        unit = tf.sqrt(tf.math.divide_no_nan(tf.reduce_sum(acted * advantages**2), tf.reduce_sum(acted)))
        assert self.config.temperature
        weights = batch_softmax(tf.math.divide_no_nan(advantages, self.config.temperature * unit), acted)
        policy_loss = -batch["acting_share"] * weights * ops.pick(log_probs, critic.taken)

        metrics = self.td_metrics(values, targets) | {"critic_loss": critic_loss, "policy_loss": policy_loss}
        return Loss(critic_loss + policy_loss, metrics, tf.abs(values - targets))
