"""What the policy-gradient objectives share: an actor, a critic, and the loss that joins them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.policy import PolicyConfig
from marl.learners.base import Learner, Loss, Networks, mean, row_means
from marl.learners.minibatches import Epochs
from marl.networks.critic import Critic
from marl.networks.heads import PolicyNetwork
from marl.ops.distributions import ActionDistribution
from marl_envs import TeamSpec
from marl_envs.spec import Arrays


class Judged(NamedTuple):
    """The current networks' view of a batch, `[B, T, N]`. With `final`, the last two have T + 1 steps."""

    log_prob: Tensor
    entropy: Tensor
    values: Tensor  # in raw units
    hidden: Tensor  # the actor's features, [B, T, N, H]


class PolicyLearner(Learner):
    """Only acting agents train the actor. The critic learns the team's return for all, dead or not."""

    def __init__(self, config: PolicyConfig, spec: TeamSpec, epochs: Epochs) -> None:
        self._settings = config
        super().__init__(config, spec, lambda: self.networks(spec), epochs=epochs)

    def networks(self, spec: TeamSpec) -> Networks:
        config = self._settings
        return {"agent": PolicyNetwork(spec, config, config.initial_std), "critic": Critic(spec, config)}

    @property
    def critic(self) -> Critic:
        return self.eval["critic"]

    def example(self) -> Arrays:
        batch = super().example()
        steps = (*batch["mask"].shape, self.spec.n_agents)
        size = sum(self.spec.action_sizes) + 2 * self.spec.n_controls
        return batch | {
            "logits": np.zeros((*steps, size), np.float32),
            "log_prob": np.zeros(steps, np.float32),
        }

    def judge(self, batch: Tensors, final: bool, training: bool) -> Judged:
        packing = self.packing(batch, final)
        scores, hidden = self.network.unroll(batch, packing, training)
        values = self.critic(batch, actor=self.network, hidden=hidden, packing=packing, training=training)
        policy = self.policy(batch, scores)
        offset, scale = self.critic.units()
        return Judged(policy.log_prob(batch), policy.entropy(), values * scale + offset, hidden)

    def policy(self, batch: Tensors, scores: Tensor) -> ActionDistribution:
        steps = tf.shape(batch["mask"])[1]
        legal = batch["legal"][:, :steps] if "legal" in batch else None
        return self.eval["agent"].distribution(scores[:, :steps], legal)

    def mask(self, batch: Tensors) -> Tensor:
        """`[B, T, 1]`."""
        return tf.cast(batch["mask"], tf.float32)[..., None]

    def acting(self, batch: Tensors) -> Tensor:
        """`[B, T, N]`: 1 where an agent really chose its action."""
        return tf.cast(batch["acting"][:, : tf.shape(batch["mask"])[1]], tf.float32) * self.mask(batch)

    def acted_log_prob(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """The log-probabilities under the policy that acted, and weights that undo exploration on top of it.

        The weights are exactly 1 without such exploration, and are cut at 2.
        """
        acting = self.acting(batch) > 0
        log_prob = tf.where(acting, self.policy(batch, batch["logits"]).log_prob(batch), 0.0)
        settings = self._settings
        if not (settings.epsilon.peak or settings.exploration.noise.peak or settings.exploration.parts):
            return log_prob, tf.ones_like(log_prob)
        return log_prob, tf.minimum(tf.exp(tf.where(acting, log_prob - batch["log_prob"], 0.0)), 2.0)

    def observe_targets(self, batch: Tensors) -> Tensors:
        self.critic.observe_returns(batch["returns"], batch["mask"])
        return batch

    def combine(
        self, batch: Tensors, now: Judged, gains: Tensor, value_errors: Tensor, metrics: Tensors
    ) -> Loss:
        """The loss, from what the actor should raise and the critic's raw squared errors, `[B, T, N]`."""
        acting, settings = self.acting(batch), self._settings
        per_actor = batch["per_actor"][..., None] * acting
        policy_loss, entropy = -mean(batch, gains * per_actor), mean(batch, now.entropy * per_actor)
        value_loss = mean(batch, value_errors) / tf.square(self.critic.units()[1])
        metrics = {key: mean(batch, value * per_actor) for key, value in metrics.items()}
        metrics |= {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        metrics["value_mean"] = mean(batch, self.rewards.raw_values(now.values))
        total = policy_loss + settings.value_weight * value_loss - settings.entropy * entropy
        return Loss(total, metrics, row_means(batch, tf.sqrt(tf.stop_gradient(value_errors))))

    def with_targets(self, batch: Tensors, returns: Tensor, advantages: Tensor) -> Tensors:
        return batch | {"returns": returns, "advantages": advantages, "per_actor": self.per_actor(batch)}

    def per_actor(self, batch: Tensors) -> Tensor:
        """`[B, T]`: the factor that turns a mean over agents into one over actors."""
        share = tf.reduce_sum(self.acting(batch)) / (tf.reduce_sum(self.mask(batch)) * self.spec.n_agents)
        return tf.fill(tf.shape(batch["mask"]), tf.math.divide_no_nan(1.0, share))
