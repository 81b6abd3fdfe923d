"""QTRAN-base (Son et al. 2019)."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.q import QConfig
from marl.learners.base import Loss, Networks, mean
from marl.learners.mixing import DenseStack, TeamValues, mixer_spec
from marl.learners.q import QLearner
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.networks.heads import QNetwork
from marl.networks.state import StateEncoder
from marl_envs import TeamSpec


class JointValue(Mixer):
    """`Q_jt`: a network over the state and the sum of the agents' encoded features and actions."""

    def __init__(self, spec: MixerSpec, width: int) -> None:
        super().__init__(spec)
        self.encode, self.joint = DenseStack(width, width), DenseStack(width, width, 1)
        self.width = width

    def call(self, inputs: MixerInputs) -> Tensor:
        n, a = self.spec.n_agents, self.spec.n_actions
        pairs = tf.concat([inputs.hidden, tf.one_hot(inputs.actions, a)], axis=-1)
        codes = tf.reshape(self.encode(tf.reshape(pairs, [-1, pairs.shape[-1]])), [-1, n, self.width])
        team = tf.reduce_sum(codes * tf.reshape(inputs.alive, [-1, n, 1]), axis=1)
        state = tf.reshape(inputs.state, [-1, self.spec.state_size])
        return tf.reshape(self.joint(tf.concat([state, team], axis=1)), tf.shape(inputs.mask))


class ShiftedSum(Mixer):
    """`Σ Q_i + V`, where `V` reads the state and the sum of the agents' features, but no action."""

    def __init__(self, spec: MixerSpec, width: int) -> None:
        super().__init__(spec)
        self.value = DenseStack(width, width, 1)

    def call(self, inputs: MixerInputs) -> Tensor:
        both = tf.concat([inputs.state, tf.reduce_sum(inputs.hidden * inputs.alive[..., None], -2)], axis=-1)
        shift = tf.reshape(self.value(tf.reshape(both, [-1, both.shape[-1]])), tf.shape(inputs.mask))
        return tf.reduce_sum(inputs.chosen_q, axis=-1) + shift


def qtran_networks(config: QConfig, spec: TeamSpec, agent: QNetwork, width: int) -> Networks:
    state = StateEncoder(spec, config)
    sizes = mixer_spec(agent, state)
    return {
        "agent": agent,
        "state": state,
        "mixer": ShiftedSum(sizes, width),
        "critic": JointValue(sizes, width),
    }


class QTRANLearner(QLearner):
    """`Q_jt` learns by TD. `Σ Q_i + V` is made to equal it at the greedy joint action, and to be no lower at
    the one taken. Where both hold, the greedy joint action is the best under `Q_jt`.
    """

    def __init__(
        self,
        config: QConfig,
        spec: TeamSpec,
        build: Callable[[], Networks],
        opt_weight: float,
        nopt_weight: float,
    ) -> None:
        self._opt_weight, self._nopt_weight = opt_weight, nopt_weight
        super().__init__(config, spec, build)

    def objective(self, batch: Tensors, online: TeamValues, target: TeamValues) -> Loss:
        best = (online if self.config.double_q else target).greedy()
        targets = self.targets(batch, target.through("critic").value(best))
        critic, greedy = online.through("critic"), online.greedy()[:, :-1]
        joint = critic.value(online.taken)
        td = self.td_loss(batch, joint, targets)

        gap_at_greedy = online.value(greedy) - tf.stop_gradient(critic.value(greedy))
        gap_at_taken = online.value(online.taken) - tf.stop_gradient(joint)
        opt = mean(batch, tf.square(gap_at_greedy), corrected=True)
        nopt = mean(batch, tf.square(tf.minimum(gap_at_taken, 0.0)), corrected=True)
        return Loss(
            td.total + self._opt_weight * opt + self._nopt_weight * nopt,
            td.metrics | {"critic_loss": td.total, "opt_loss": opt, "nopt_loss": nopt},
            td.errors,
        )
