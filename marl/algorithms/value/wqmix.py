"""Weighted QMIX (Rashid et al. 2020)."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.learners.base import Networks
from marl.learners.loss import Loss, Term
from marl.learners.q import QLearner, td_objective, td_returns, with_penalty
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.networks.encoders import DenseStack
from marl.ops.losses import td_loss


class CentralMixer(Mixer):
    """An unrestricted network over the state and the agents' values, plus a value of the state."""

    def __init__(self, spec: MixerSpec, width: int) -> None:
        super().__init__(spec)
        self.joint, self.value = DenseStack(width, width, 1), DenseStack(width, 1)

    def call(self, inputs: MixerInputs) -> Tensor:
        state = tf.reshape(inputs.state, [-1, self.spec.state_size])
        both = tf.concat([state, tf.reshape(inputs.chosen_q, [-1, self.spec.n_agents])], axis=1)
        return tf.reshape(self.joint(both) + self.value(state), tf.shape(inputs.mask))


class WQMIXLearner(QLearner):
    """A central critic, with an agent network of its own, values the greedy joint action for the targets.

    The mixer fits the same targets, but a joint action that does not look like the best counts only
    `alpha` times. So where a monotonic mixer cannot fit them all, it errs on those.
    """

    def build_networks(self) -> Networks:
        networks = super().build_networks()
        critic = CentralMixer(networks["mixer"].spec, self.config.critic_size)
        return networks | {"critic_agent": self.spec.agent_network(), "critic": critic}

    def loss(self, batch: Tensors) -> Loss:
        online, target = self.values(batch), self.values(batch, target=True)
        best = (online if self.config.double_q else target).greedy()
        best_values = target.through("critic", "critic_agent").value(best)
        targets = td_returns(self, batch, best_values)
        values = online.value(online.taken)

        if self.config.weighting == "optimistic":
            matters = values < targets
        else:
            greedy = tf.reduce_all(online.taken == best[:, :-1], axis=-1, keepdims=True)
            matters = greedy | (targets > best_values[:, :-1])
        weights = tf.where(matters, 1.0, self.config.alpha)
        mixer_loss = weights * td_loss(values, targets, self.config.huber)

        central = online.through("critic", "critic_agent").value(online.taken)
        critic = td_objective(central, targets, self.rewards, self.config.huber)
        terms = {"mixer_loss": Term(mixer_loss), "critic_loss": critic.terms["loss"]}
        loss = Loss(terms, critic.metrics | {"weight_mean": weights}, critic.errors)
        return with_penalty(self, loss, online)
