"""DDPG and TD3 (Lillicrap et al. 2016; Fujimoto et al. 2018), with a central critic (Lowe et al. 2017).

target      = r + γ min_k Q_k′(s′, π′(o′))      over n steps; Q′ and π′ are the target networks
critic loss = (Q_k(s, a) − target)²
actor loss  = −Q_1(s, π_i(o_i), the other agents' stored actions)

The actor's loss also has a small penalty on its squared outputs and, with `bc_weight`, behaviour cloning.
"""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.agents import Noisy
from marl.learners import Loss, OffPolicyActorCritic
from marl.learners.settings.ddpg import DDPGSettings, TD3Settings
from marl.networks import Joint
from marl.ops import Tensor, Tensors


class DDPGLearner(OffPolicyActorCritic):
    """Fits the critic to n-step returns, and moves each deterministic actor up its gradient."""

    settings = DDPGSettings
    actor = Noisy

    def next_actions(self, batch: Tensors) -> Tensors:
        """Give the target actors' `actions` and `controls`."""
        return self.policy(batch, target=True).mode()

    def state_values(self, batch: Tensors) -> Tensor:
        """Give the lowest target critic's value of the target actors' actions."""
        actions = ops.action_vector(self.next_actions(batch), self.spec.team.action_sizes)
        return tf.reduce_min(self.q(batch, actions, target=True), axis=-1, keepdims=True)

    def loss(self, batch: Tensors) -> Loss:
        """Give the critics' squared TD errors."""
        targets = self.critic_targets(batch)  # n-step returns, which bootstrap from `state_values`
        batch = self.learnt_steps(batch)
        values = self.q(batch, self.taken(batch))
        return Loss(ops.td_loss(values, targets), self.td_metrics(values, targets), tf.abs(values - targets))

    def actor_loss(self, batch: Tensors) -> Loss:
        """Give minus the first critic's value of each agent's new action, beside the others' stored ones."""
        batch = self.learnt_steps(batch)
        actions, _ = self.policy(batch).draw(batch["seed"], with_noise=False)
        joint = Joint(team=self.taken(batch), own=actions)
        return self.with_penalties(-self.q(batch, joint)[..., 0], actions, batch)


class TD3Learner(DDPGLearner):
    """Adds noise to the targets' controls. Twin critics and a slower actor are matters of its settings."""

    settings = TD3Settings
    config: TD3Settings

    def next_actions(self, batch: Tensors) -> Tensors:
        actions = super().next_actions(batch)
        if "controls" not in actions:
            return actions
        bound = self.config.target_noise_clip
        noise = self.config.target_noise * tf.random.stateless_normal(
            tf.shape(actions["controls"]), batch["seed"]
        )
        noise = tf.clip_by_value(noise, -bound, bound) * ops.used_controls(self.spec.team)
        return actions | {"controls": tf.clip_by_value(actions["controls"] + noise, -1, 1)}
