"""QTRAN-base (Son et al. 2019).

An unrestricted joint value `Q_jt` learns by TD. `Σ Q_i + V` is made to equal it at the greedy joint action,
and to be no lower at the one taken. Where both hold, the greedy joint action is the best under `Q_jt`.
"""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.learners import Loss, Networks, QLearner, TeamValues
from marl.learners.settings.qtran import QTRANSettings
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.networks import DenseStack, StateEncoder
from marl.ops import Tensor, Tensors


class JointValue(Mixer):
    """`Q_jt`: a network over the state and the sum of the agents' encoded features and actions."""

    def __init__(self, spec: MixerSpec, width: int) -> None:
        super().__init__(spec)
        self.encode = DenseStack(width, width)
        self.joint = DenseStack(width, width, 1)

    def call(self, inputs: MixerInputs) -> Tensor:
        pairs = tf.concat([inputs.hidden, tf.one_hot(inputs.actions, self.spec.n_actions)], axis=-1)
        team = tf.reduce_sum(self.encode(pairs) * inputs.alive[..., None], axis=-2)
        return tf.squeeze(self.joint(tf.concat([inputs.state, team], axis=-1)), -1)


class ShiftedSum(Mixer):
    """`Σ Q_i + V`, where `V` reads the state and the sum of the agents' features, but no action."""

    def __init__(self, spec: MixerSpec, width: int) -> None:
        super().__init__(spec)
        self.value = DenseStack(width, width, 1)

    def call(self, inputs: MixerInputs) -> Tensor:
        team = tf.reduce_sum(inputs.hidden * inputs.alive[..., None], axis=-2)
        shift = tf.squeeze(self.value(tf.concat([inputs.state, team], axis=-1)), -1)
        return tf.reduce_sum(inputs.chosen_q, axis=-1) + shift


class QTRANLearner(QLearner):
    """Trains `Q_jt`, the "critic", by TD, and ties the agents' sum, the "mixer", to it by two penalties."""

    settings = QTRANSettings
    config: QTRANSettings

    def build_networks(self) -> Networks:
        agent = self.spec.agent_network()
        state = StateEncoder(self.spec.team, self.config)
        spec = MixerSpec(
            n_agents=self.spec.n_agents,
            n_actions=self.spec.n_actions,
            state_size=state.size,
            hidden_size=agent.hidden_size,
        )
        mixer = ShiftedSum(spec, self.config.critic_size)
        critic = JointValue(spec, self.config.critic_size)
        return {"agent": agent, "state": state, "mixer": mixer, "critic": critic}

    def state_values(self, batch: Tensors) -> Tensor:
        joint = TeamValues(self.target_networks, batch, training=False, mixer="critic")
        return joint.value(self.greedy_actions(batch))

    def loss(self, batch: Tensors) -> Loss:
        config = self.config
        summed = self.values(batch)
        joint = TeamValues(self.networks, batch, training=True, mixer="critic")
        greedy = summed.greedy()[:, :-1]

        values = joint.value(joint.taken)
        targets = self.as_constant_like(values, self.target(batch), batch, "target") + tf.zeros_like(values)
        critic_loss = ops.td_loss(values, targets, config.huber)
        opt_loss = tf.square(summed.value(greedy) - tf.stop_gradient(joint.value(greedy)))
        nopt_loss = tf.square(tf.minimum(summed.value(summed.taken) - tf.stop_gradient(values), 0.0))

        total = critic_loss + config.opt_weight * opt_loss + config.nopt_weight * nopt_loss
        metrics = {"critic_loss": critic_loss, "opt_loss": opt_loss, "nopt_loss": nopt_loss}
        metrics |= self.td_metrics(values, targets)
        return self.with_cql(Loss(total, metrics, tf.abs(values - targets)), batch)
