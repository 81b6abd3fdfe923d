"""PQN (Gallici et al. 2025): Q-learning on fresh experience, with no replay and no target copy."""

from __future__ import annotations

from marl.batch import Tensors
from marl.learners.base import Learner, Networks, real_steps
from marl.learners.loss import Loss
from marl.learners.mixing import TeamValues, q_networks
from marl.learners.q import td_objective
from marl.ops.returns import lambda_returns


class PQNLearner(Learner):
    """Computes a round's Q(λ) returns once, before its first gradient step, and then fits them."""

    def build_networks(self) -> Networks:
        return q_networks(self.config, self.spec.agent_network())

    def prepare(self, batch: Tensors) -> Tensors:
        """Adds `targets [B, T, 1]`."""
        team = TeamValues(self.networks, batch, self.packing(batch), training=False)
        rewards, discounts = self.rewards(batch)
        mask = real_steps(batch)
        targets = lambda_returns(rewards, discounts, team.value(team.greedy()), mask, self.config.td_lambda)
        return batch | {"targets": targets}

    def loss(self, batch: Tensors) -> Loss:
        team = TeamValues(self.networks, batch, self.packing(batch, final=False), training=True)
        return td_objective(team.value(team.taken), batch["targets"], self.rewards)
