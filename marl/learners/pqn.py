"""PQN (Gallici et al. 2025): Q-learning on fresh experience, with no replay and no target network."""

from __future__ import annotations

from marl import ops
from marl.agents import EpsilonGreedy
from marl.learners import Learner, Loss, Networks, TeamValues, q_networks
from marl.learners.settings.pqn import PQNSettings
from marl.networks import AgentNetwork, QHead, TeamNetwork
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec


class PQNLearner(Learner):
    """Computes a round's Q(λ) returns once, before its first gradient step, and then fits them."""

    settings = PQNSettings
    config: PQNSettings
    actor = EpsilonGreedy

    @classmethod
    def agent_network(cls, config: PQNSettings, team: TeamSpec) -> AgentNetwork:
        return TeamNetwork(config, team, QHead(team))

    def build_networks(self) -> Networks:
        return q_networks(self.config, self.spec.agent_network())

    def target(self, batch: Tensors) -> Tensor:
        """Give the Q(λ) returns `[B, T, 1]`, which bootstrap from the online networks."""
        team = TeamValues(self.networks, batch, training=False)
        values = team.value(team.greedy())
        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = self.as_constant_like(values, rewards, batch, "reward")
        lam = self.trace_decay(batch, self.config.td_lambda, values)
        return ops.lambda_returns(rewards, discounts, values, ops.real_steps(batch), lam)

    def prepare(self, batch: Tensors) -> Tensors:
        return batch | {"targets": self.target(batch)}

    def loss(self, batch: Tensors) -> Loss:
        team = TeamValues(self.networks, ops.without_final(batch), training=True)
        values = team.value(team.taken)
        return Loss(ops.td_loss(values, batch["targets"]), self.td_metrics(values, batch["targets"]))
