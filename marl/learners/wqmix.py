"""Weighted QMIX (Rashid et al. 2020).

An unrestricted central critic, with an agents' network of its own, values the greedy joint action for the
targets. The mixer fits the same targets, but a joint action that does not look like the best counts only
`alpha` times. So where a monotonic mixer cannot fit them all, it errs on those.
"""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.learners import Loss, Networks, QLearner, TeamValues
from marl.learners.settings.wqmix import WQMIXSettings
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.networks import DenseStack
from marl.ops import Tensor, Tensors


class CentralMixer(Mixer):
    """An unrestricted network over the state and the agents' values, plus a value of the state."""

    def __init__(self, spec: MixerSpec, width: int) -> None:
        super().__init__(spec)
        self.joint = DenseStack(width, width, 1)
        self.value = DenseStack(width, 1)

    def call(self, inputs: MixerInputs) -> Tensor:
        both = tf.concat([inputs.state, inputs.chosen_q], axis=-1)
        return tf.squeeze(self.joint(both) + self.value(inputs.state), -1)


class WQMIXLearner(QLearner):
    """Trains the central critic by plain TD, and the mixer by weighted TD."""

    settings = WQMIXSettings
    config: WQMIXSettings

    def build_networks(self) -> Networks:
        networks = super().build_networks()
        critic = CentralMixer(networks["mixer"].spec, self.config.critic_size)
        return networks | {"critic_agent": self.spec.agent_network(), "critic": critic}

    def central_values(self, batch: Tensors, target: bool = False) -> TeamValues:
        """Run the central critic, or its target, over a batch."""
        networks = self.target_networks if target else self.networks
        return TeamValues(networks, batch, training=not target, agent="critic_agent", mixer="critic")

    def state_values(self, batch: Tensors) -> Tensor:
        return self.central_values(batch, target=True).value(self.greedy_actions(batch))

    def loss(self, batch: Tensors) -> Loss:
        config = self.config
        online = self.values(batch)
        values = online.value(online.taken)
        central = self.central_values(batch).value(online.taken)
        targets = self.as_constant_like(values, self.target(batch), batch, "target") + tf.zeros_like(values)

        if config.weighting == "optimistic":
            looks_best = values < targets
        else:
            is_greedy = tf.reduce_all(online.taken == self.greedy_actions(batch)[:, :-1], -1, keepdims=True)
            looks_best = is_greedy | (targets > self.state_values(batch)[:, :-1])
        weights = tf.where(looks_best, 1.0, config.alpha)

        mixer_loss = weights * ops.td_loss(values, targets, config.huber)
        critic_loss = ops.td_loss(central, targets, config.huber)
        metrics = {"mixer_loss": mixer_loss, "critic_loss": critic_loss, "weight_mean": weights}
        metrics |= self.td_metrics(central, targets)
        return self.with_cql(Loss(mixer_loss + critic_loss, metrics, tf.abs(central - targets)), batch)
