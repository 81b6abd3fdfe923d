"""Weighted QMIX (Rashid et al. 2020)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.q import QConfig
from marl.learners.base import Loss, Networks, mean
from marl.learners.mixing import DenseStack, TeamValues, q_networks
from marl.learners.q import QLearner
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.networks.heads import QNetwork
from marl_envs import TeamSpec


class CentralMixer(Mixer):
    """An unrestricted network over the state and the agents' values, plus a value of the state."""

    def __init__(self, spec: MixerSpec, width: int) -> None:
        super().__init__(spec)
        self.joint, self.value = DenseStack(width, width, 1), DenseStack(width, 1)

    def call(self, inputs: MixerInputs) -> Tensor:
        state = tf.reshape(inputs.state, [-1, self.spec.state_size])
        both = tf.concat([state, tf.reshape(inputs.chosen_q, [-1, self.spec.n_agents])], axis=1)
        return tf.reshape(self.joint(both) + self.value(state), tf.shape(inputs.mask))


def wqmix_networks(config: QConfig, spec: TeamSpec, agent: Callable[[], QNetwork], width: int) -> Networks:
    networks = q_networks(config, spec, agent())
    critic = CentralMixer(networks["mixer"].spec, width)
    return networks | {"critic_agent": agent(), "critic": critic}


class WQMIXLearner(QLearner):
    """A central critic, with an agent network of its own, values the greedy joint action for the targets.

    The mixer fits the same targets, but a joint action that does not look like the best counts only
    `alpha` times. So where a monotonic mixer cannot fit them all, it errs on those.
    """

    def __init__(
        self,
        config: QConfig,
        spec: TeamSpec,
        build: Callable[[], Networks],
        weighting: Literal["optimistic", "central"],
        alpha: float,
    ) -> None:
        self._weighting, self._alpha = weighting, alpha
        super().__init__(config, spec, build)

    def objective(self, batch: Tensors, online: TeamValues, target: TeamValues) -> Loss:
        best = (online if self.config.double_q else target).greedy()
        best_values = target.through("critic", "critic_agent").value(best)
        targets = self.targets(batch, best_values)
        values = online.value(online.taken)

        if self._weighting == "optimistic":
            matters = values < targets
        else:
            greedy = tf.reduce_all(online.taken == best[:, :-1], axis=-1, keepdims=True)
            matters = greedy | (targets > best_values[:, :-1])
        weights = tf.where(matters, 1.0, self._alpha)
        mixer_loss = mean(batch, weights * self.penalty(values - targets), corrected=True)

        critic = self.td_loss(batch, online.through("critic", "critic_agent").value(online.taken), targets)
        metrics = {"mixer_loss": mixer_loss, "critic_loss": critic.total, "weight_mean": mean(batch, weights)}
        return Loss(mixer_loss + critic.total, critic.metrics | metrics, critic.errors)
