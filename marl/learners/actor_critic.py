"""The networks that the policy gradients share: a stochastic actor, and a critic of states."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import tensorflow as tf

from marl import ops
from marl.agents import Actor, Sampling
from marl.learners import Learner, Networks, PolicySettings
from marl.networks import AgentNetwork, PolicyHead, TeamNetwork, ValueCritic
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec


class PolicyOutputs(NamedTuple):
    """What the online networks make of a batch with t observations."""

    log_prob: Tensor  # [B, T, N], of the actions taken
    entropy: Tensor  # [B, T, N]
    values: Tensor  # [B, t, N], in the rewards' units
    hidden: Tensor  # [B, t, N, H], the actor's features


class ActorCritic(Learner):
    """Runs the actor and the critic. A subclass writes the targets and the loss."""

    settings = PolicySettings
    config: PolicySettings
    actor: ClassVar[type[Actor]] = Sampling

    @classmethod
    def agent_network(cls, config: PolicySettings, team: TeamSpec) -> AgentNetwork:
        return TeamNetwork(config, team, PolicyHead(team, config.sharing, config.initial_std, config.squash))

    def build_networks(self) -> Networks:
        return {"agent": self.spec.agent_network(), "critic": ValueCritic(self.config, self.spec.team)}

    def policy(self, batch: Tensors) -> PolicyOutputs:
        """Give the taken actions' `log_prob`, the `entropy` and `values`, all `[B, T, N]`, and `hidden`."""
        return self.evaluate(ops.without_final(batch))

    def evaluate(self, batch: Tensors, training: bool = True) -> PolicyOutputs:
        """Run the actor and the critic over all of a batch's observations."""
        scores, hidden = self.networks["agent"].unroll(batch, training)
        log_prob, entropy = self._distribution(scores, batch).log_prob_and_entropy(batch)
        return PolicyOutputs(log_prob, entropy, self.values(batch, training), hidden)

    def values(self, batch: Tensors, training: bool = False) -> Tensor:
        """Give the critic's values `[B, T + 1, N]`, in the rewards' units."""
        return self.networks["critic"].state_values(batch, self.networks["agent"], training)

    def value_scale(self) -> Tensor:
        """Give the running standard deviation of the returns, which is the critic's own unit."""
        return self.networks["critic"].scale()

    def observe_returns(self, batch: Tensors) -> None:
        self.networks["critic"].observe_returns(batch["returns"], batch["mask"])

    def old_log_prob(self, batch: Tensors) -> Tensor:
        """Give `[B, T, N]`: each action's log-probability under the policy that acted, without ε or noise."""
        log_prob, _ = self._distribution(batch["logits"], batch).log_prob_and_entropy(batch)
        return tf.where(ops.acting(batch) > 0, log_prob, 0.0)

    def behaviour_correction(self, batch: Tensors) -> Tensor:
        """Give importance weights, cut at 2, that undo any ε, action noise or other way to explore."""
        config = self.config
        adds_noise = config.epsilon.peak or config.exploration.noise.peak or config.exploration.parts
        if "log_prob" not in batch or not (adds_noise or config.actor or self.actor is not Sampling):
            return 1.0
        return tf.minimum(tf.exp(self.log_ratio(self.old_log_prob(batch), batch["log_prob"], batch)), 2.0)

    def log_ratio(self, log_prob: Tensor, earlier: Tensor, batch: Tensors) -> Tensor:
        """Give `log_prob − earlier` for the agents that acted, and 0 for the others."""
        return tf.where(ops.acting(batch) > 0, log_prob - earlier, 0.0)

    def _distribution(self, scores: Tensor, batch: Tensors) -> ops.ActionDistribution:
        legal = ops.at_steps(batch["legal"], batch) if "legal" in batch else None
        policy: ops.ActionDistribution = self.networks["agent"].head.distribution(
            ops.at_steps(scores, batch), legal
        )
        return policy
