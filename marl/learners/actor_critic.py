"""What the policy-gradient objectives share: an actor, a critic, and the loss that joins them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.learners.base import Learner, Networks, actor_weight, real_steps
from marl.learners.loss import Loss, Term
from marl.networks.factories import value_network
from marl.ops.distributions import ActionDistribution
from marl_envs.spec import Arrays


class PolicyOutputs(NamedTuple):
    """What the trained networks make of a batch. With the final observation, t is T + 1, and otherwise T."""

    log_prob: Tensor  # [B, T, N], of the actions taken
    entropy: Tensor  # [B, T, N]
    values: Tensor  # [B, t, N], in the rewards' units
    hidden: Tensor  # [B, t, N, H], the actor's features


class ActorCritic(Learner):
    """Only acting agents train the actor. The critic learns the team's return for all, dead or not."""

    def build_networks(self) -> Networks:
        return {"agent": self.spec.agent_network(), "critic": value_network(self.config, self.spec.team)}

    def example(self) -> Arrays:
        batch, team = super().example(), self.spec.team
        log_prob = np.zeros((*batch["mask"].shape, team.n_agents), np.float32)
        logits = np.zeros((*log_prob.shape, sum(team.action_sizes) + 2 * team.n_controls), np.float32)
        return batch | {"logits": logits, "log_prob": log_prob}

    def observe_targets(self, batch: Tensors) -> None:
        self.networks["critic"].observe_returns(batch["returns"], batch["mask"])

    def evaluate(self, batch: Tensors, final: bool, training: bool) -> PolicyOutputs:
        """Run the actor and the critic over a batch and, with `final`, the observations that follow it."""
        actor, critic, packing = self.networks["agent"], self.networks["critic"], self.packing(batch, final)
        scores, hidden = actor.unroll(batch, packing, training)
        values = critic(batch, actor=actor, hidden=hidden, packing=packing, training=training)
        policy = self._policy(batch, scores)
        offset, scale = critic.units()
        return PolicyOutputs(*policy.log_prob_and_entropy(batch), values * scale + offset, hidden)

    def value_scale(self) -> Tensor:
        """The running standard deviation of the returns, which is the critic's unit."""
        return self.networks["critic"].units()[1]

    def acted_log_prob(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """The log-probabilities under the policy that acted, and weights that undo exploration on top of it.

        The weights are exactly 1 without such exploration, and are cut at 2.
        """
        acted, config = acting(batch) > 0, self.config
        log_prob = tf.where(acted, self._policy(batch, batch["logits"]).log_prob_and_entropy(batch)[0], 0.0)
        if not (config.epsilon.peak or config.exploration.noise.peak or config.exploration.parts):
            return log_prob, tf.ones_like(log_prob)
        return log_prob, tf.minimum(tf.exp(tf.where(acted, log_prob - batch["log_prob"], 0.0)), 2.0)

    def total(
        self, batch: Tensors, outputs: PolicyOutputs, pg_loss: Tensor, value_loss: Tensor, **metrics: Tensor
    ) -> Loss:
        """Join the actor's and the critic's losses `[B, T, N]` with the entropy bonus.

        The actor's terms and the `metrics` become means over the agents that acted.
        """
        share = actor_share(batch)
        policy, entropy = actor_terms(self, pg_loss * share, outputs.entropy * share)
        value = Term(value_loss, self.config.value_weight, unit=tf.square(self.value_scale()))
        terms = {"policy_loss": policy, "value_loss": value, "entropy": entropy}
        metrics = {key: x * share for key, x in metrics.items()}
        return Loss(terms, metrics | {"value_mean": self.rewards.raw_values(outputs.values)})

    def _policy(self, batch: Tensors, scores: Tensor) -> ActionDistribution:
        legal = without_final(batch["legal"], batch) if "legal" in batch else None
        return self.networks["agent"].head.distribution(without_final(scores, batch), legal)


def without_final(x: Tensor, batch: Tensors) -> Tensor:
    """`x [B, T, ...]` or `[B, T + 1, ...]` as `[B, T, ...]`."""
    return x if x.shape[1] == 1 else x[:, : tf.shape(batch["mask"])[1]]


def acting(batch: Tensors) -> Tensor:
    """`[B, T, N]`: 1 where an agent really chose its action."""
    return tf.cast(without_final(batch["acting"], batch), tf.float32) * real_steps(batch)


def with_actor_share(batch: Tensors) -> Tensors:
    """Add `per_actor [B, T]`, the factor that turns a mean over agents into one over those that acted."""
    share = tf.reduce_sum(acting(batch)) / (tf.reduce_sum(real_steps(batch)) * batch["acting"].shape[2])
    return batch | {"per_actor": tf.fill(tf.shape(batch["mask"]), tf.math.divide_no_nan(1.0, share))}


def actor_share(batch: Tensors) -> Tensor:
    """`[B, T, N]`: the weights that make a mean over all agents one over those that acted."""
    return batch["per_actor"][..., None] * acting(batch)


def actor_terms(learner: Learner, pg_loss: Tensor, entropy: Tensor) -> tuple[Term, Term]:
    """The policy's loss and its entropy bonus, each with its weight."""
    weight = actor_weight(learner)
    return Term(pg_loss, weight), Term(entropy, -learner.config.entropy * weight)


def log_ratios(batch: Tensors, outputs: PolicyOutputs, earlier: str) -> Tensor:
    """`[B, T, N]`: how far the log-probability of each chosen action has moved from `batch[earlier]`."""
    return tf.where(acting(batch) > 0, outputs.log_prob - batch[earlier], 0.0)
