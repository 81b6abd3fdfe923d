"""Soft actor-critic (Haarnoja et al. 2018) for a team, and its sequential form HASAC (Liu et al. 2024)."""

from __future__ import annotations

import math
from dataclasses import replace

import keras
import tensorflow as tf

from marl.algorithms.off_policy.ddpg import DDPGLearner, View
from marl.batch import Tensor, Tensors
from marl.learners.base import Networks, actor_weight
from marl.learners.loss import Loss, Term
from marl.learners.stages import Stage, Turn


class Temperature(keras.layers.Layer):
    """α, the weight of the entropy."""

    def __init__(self, alpha: float, is_tuned: bool) -> None:
        super().__init__()
        self.log_alpha = tf.Variable(math.log(alpha), trainable=is_tuned)
        self._fixed = None if is_tuned else alpha  # which `init_from` must not replace

    @property
    def alpha(self) -> Tensor:
        return tf.stop_gradient(tf.exp(self.log_alpha)) if self._fixed is None else tf.constant(self._fixed)


class SACLearner(DDPGLearner):
    """A state's value is the lowest critic's value of a draw from the actors, plus α times their entropy."""

    def build_networks(self) -> Networks:
        temperature = Temperature(self.config.alpha, self.config.tune_alpha)
        return super().build_networks() | {"temperature": temperature}

    def loss(self, batch: Tensors) -> Loss:
        """The critics' loss, and one that lowers α while the entropy is above its aim."""
        td, temperature = super().loss(batch), self.networks["temperature"]
        view = self.view(batch, self.networks, self.networks)
        entropy = view.policy.draw(batch["seed"], with_noise=True)[1] * view.acting[..., 0]
        aim = (
            view.policy.aim(self.config.target_entropy, self.config.target_entropy_share)
            * view.acting[..., 0]
        )
        alpha_loss = view.packing.unpack(temperature.log_alpha * tf.stop_gradient(entropy - aim))
        terms = {"critic_loss": td.terms["loss"], "alpha_loss": Term(alpha_loss, actor_weight(self))}
        entropy = view.packing.unpack(entropy)
        metrics = {"entropy": entropy, "alpha": temperature.alpha + tf.zeros_like(entropy)}
        return replace(td, terms=terms, metrics=td.metrics | metrics)

    def state_values(self, batch: Tensors, final: bool) -> Tensor:
        view = self.view(batch, self.networks, self.target_networks, final)
        return view.packing.unpack(self._soft_value(self.target_networks, view, ~batch["seed"])[1])

    def actor_loss(self, batch: Tensors) -> Loss:
        """Minus the soft value of a draw from all the actors."""
        view = self.view(batch, self.networks, self.networks)
        return self.ascent(batch, view, *self._soft_value(self.networks, view, batch["seed"]))

    def _soft_value(self, critics: Networks, view: View, seed: Tensor) -> tuple[Tensor, Tensor]:
        """A draw of actions `[R, N, U]`, and its soft value `[R, 1]`."""
        actions, entropy = view.policy.draw(seed, with_noise=True)
        q = tf.reduce_min(self.q(critics, view.seen, actions * view.acting), axis=-1, keepdims=True)
        bonus = tf.reduce_sum(entropy[..., None] * view.acting, axis=1)
        return actions, q + self.networks["temperature"].alpha * bonus


class HASACLearner(SACLearner):
    """The actors take their steps in turn, so each one meets the new actions of those before it."""

    def extra_stages(self) -> list[Stage]:
        rate, every = self.config.actor_lr, self.config.actor_every
        groups = range(len(self.networks["agent"].groups.members))
        return [Turn(f"actor{g}", self.actor_loss, ["agent"], rate, every, g) for g in groups]
