"""Soft actor-critic (Haarnoja et al. 2018) for a team, and its sequential form HASAC (Liu et al. 2024).

soft value  = min_k Q_k(s, a) + α Σ_i H(π_i(o_i))      for a joint action a drawn from the actors
target      = Σ_{j<n} γ^j r_j + γ^n soft value′(s_n)   by the target critics; n is 3 by default
critic loss = (Q_k(s, stored actions) − target)²
actor loss  = −soft value(s) + 0.001 (logits and means)² + bc_weight (a − stored actions)²
α loss      = log α (H − target entropy)

Rewards are standardised first. The entropy enters a target only at its last step. In shapes, t is the number
of observations in the batch at hand, and U the length of an action: its one-hot choices and its controls.
"""

from __future__ import annotations

import math
from functools import partial

import keras
import tensorflow as tf

from marl import ops
from marl.agents import Stochastic
from marl.learners import Loss, Networks, OffPolicyActorCritic, Stage
from marl.learners.settings.sac import HASACSettings, SACSettings
from marl.networks import Unrolled
from marl.ops import Tensor, Tensors


class Temperature(keras.layers.Layer):
    """α, the weight of the entropy."""

    def __init__(self, alpha: float, is_tuned: bool) -> None:
        super().__init__()
        self.log_alpha = tf.Variable(math.log(alpha), trainable=is_tuned)
        self._fixed = None if is_tuned else alpha  # which `init_from` must not replace

    @property
    def alpha(self) -> Tensor:
        return tf.stop_gradient(tf.exp(self.log_alpha)) if self._fixed is None else tf.constant(self._fixed)


class SACLearner(OffPolicyActorCritic):
    """Trains the critics and α in one stage, and then the stochastic actors in another."""

    settings = SACSettings
    config: SACSettings
    actor = Stochastic

    def build_networks(self) -> Networks:
        temperature = Temperature(self.config.alpha, self.config.tune_alpha)
        return super().build_networks() | {"temperature": temperature}

    def draw(self, batch: Tensors, seed: Tensor) -> tuple[Tensor, Tensor]:
        """Draw actions `[B, t, N, U]` that carry a gradient, and give their entropy `[B, t, N]`."""
        actions, entropy = self.policy(batch).draw(seed, with_noise=True)
        return actions, entropy * tf.cast(batch["acting"], tf.float32)

    def soft_value(self, batch: Tensors, actions: Tensor, entropy: Tensor, target: bool = False) -> Tensor:
        """Give `[B, t, 1]`: the lowest critic's value of the actions, plus α times the team's entropy."""
        q = tf.reduce_min(self.q(batch, actions, target), axis=-1, keepdims=True)
        return q + self.networks["temperature"].alpha * tf.reduce_sum(entropy, axis=-1, keepdims=True)

    def state_values(self, batch: Tensors) -> Tensor:
        """Give the target critics' soft value of a draw from the online actors, to bootstrap from."""
        seed = tf.bitwise.invert(batch["seed"])  # for another draw than the one that trains α
        actions, entropy = self.draw(batch, seed)
        return self.soft_value(batch, actions, entropy, target=True)

    def loss(self, batch: Tensors) -> Loss:
        """Give the critics' squared TD errors, and a loss that moves α towards the target entropy."""
        config = self.config
        targets = self.critic_targets(batch)  # n-step returns, which bootstrap from `state_values`
        batch = self.learnt_steps(batch)

        values = self.q(batch, self.taken(batch))
        critic_loss = tf.reduce_mean(ops.td_loss(values, targets), axis=-1, keepdims=True)

        temperature = self.networks["temperature"]
        _, entropy = self.draw(batch, batch["seed"])
        target_entropy = self.policy(batch).target_entropy(config.target_entropy, config.target_entropy_share)
        alpha_loss = temperature.log_alpha * tf.stop_gradient(entropy - target_entropy * ops.acting(batch))

        metrics = self.td_metrics(values, targets) | {
            "critic_loss": critic_loss,
            "alpha_loss": alpha_loss,
            "entropy": entropy,
            "alpha": temperature.alpha + tf.zeros_like(entropy),
        }
        return Loss(critic_loss + self.actor_is_training * alpha_loss, metrics, tf.abs(values - targets))

    def actor_loss(self, batch: Tensors) -> Loss:
        """Give minus the soft value of a draw from all the actors."""
        batch = self.learnt_steps(batch)
        actions, entropy = self.draw(batch, batch["seed"])
        return self.with_penalties(-self.soft_value(batch, actions, entropy), actions, batch)


class HASACLearner(SACLearner):
    """The actors take their steps in turn, so each one meets the new actions of those before it.

    The actors' outputs are handed from turn to turn, so a turn runs only its own actor and the critics.
    """

    settings = HASACSettings

    def stages(self) -> list[Stage]:
        critics, actors = super().stages()
        groups = range(len(self.networks["agent"].groups.members))
        turns = [
            Stage(f"actor{g}", partial(self.turn_loss, g), ["agent"], actors.lr, actors.every, g)
            for g in groups
        ]
        return [critics, *turns]

    def before_turns(self, batch: Tensors) -> Tensors:
        scores, hidden = self.networks["agent"].unroll(self.learnt_steps(batch))
        return {"team_scores": scores, "team_hidden": hidden}

    def turn_loss(self, group: int, batch: Tensors) -> Loss:
        """Give `actor_loss`, with the outputs of the other groups held as they are."""
        self._unroll(batch, group, training=True)
        return self.actor_loss(batch)

    def after_turn(self, batch: Tensors, group: int) -> Tensors:
        scores, hidden = self._unroll(batch, group, training=False)
        return {"team_scores": scores, "team_hidden": hidden}

    def _unroll(self, batch: Tensors, group: int, training: bool) -> Unrolled:
        batch = self.learnt_steps(batch)
        others = Unrolled(batch["team_scores"], batch["team_hidden"])
        outputs: Unrolled = self.networks["agent"].unroll_beside(batch, group, others, training)
        return outputs
