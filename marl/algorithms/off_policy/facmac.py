"""FACMAC (Peng et al. 2021)."""

from __future__ import annotations

import tensorflow as tf

from marl.algorithms.off_policy.ddpg import DDPGLearner, View
from marl.batch import Tensor, Tensors
from marl.learners.base import Networks
from marl.learners.mixing import built_mixer
from marl.mixers import MixerInputs, MixerSpec
from marl.networks import CriticInputs
from marl.networks.custom.action_critic import DenseCritic


class FACMACLearner(DDPGLearner):
    """Each agent values its own action, a mixer joins those values, and all actors ascend it together.

    To the mixer an agent has one action: the one that was valued.
    """

    usual_critic = DenseCritic

    def build_networks(self) -> Networks:
        networks = super().build_networks()
        spec = MixerSpec(
            n_agents=self.spec.n_agents,
            n_actions=1,
            state_size=networks["critic"].views.state.size,
            hidden_size=networks["agent"].hidden_size,
        )
        return networks | {"mixer": built_mixer(self.config, spec)}

    def value_to_ascend(self, batch: Tensors, view: View, actions: Tensor) -> Tensor:
        return self.q(self.networks, view.seen, actions * view.acting)[:, :1]

    def team_values(self, networks: Networks, seen: CriticInputs, actions: Tensor) -> Tensor:
        training, alive = networks is self.networks, seen.alive[:, None]
        totals = []
        for values in networks["critic"].values(seen, {"action": actions}, training):
            chosen_q = values[:, None, :, 0] * alive  # each step is a sequence of its own
            inputs = MixerInputs(
                chosen_q=chosen_q,
                q=chosen_q[..., None],
                actions=tf.zeros_like(alive, tf.int32),
                legal=tf.ones_like(alive[..., None], tf.bool),
                alive=alive,
                hidden=seen.hidden[:, None],
                state=seen.state[:, None],
                mask=tf.ones_like(alive[..., 0]),
            )
            totals.append(networks["mixer"](inputs, training=training))
        return tf.concat(totals, axis=-1)
