"""QTRAN-base (Son et al. 2019)."""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.learners.base import Networks
from marl.learners.loss import Loss, Term
from marl.learners.mixing import mixer_spec
from marl.learners.q import QLearner, td_objective, td_returns, with_penalty
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.networks.encoders import DenseStack
from marl.networks.state import StateEncoder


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


class QTRANLearner(QLearner):
    """`Q_jt` learns by TD. `Σ Q_i + V` is made to equal it at the greedy joint action, and to be no lower at
    the one taken. Where both hold, the greedy joint action is the best under `Q_jt`.
    """

    def build_networks(self) -> Networks:
        agent, state = self.spec.agent_network(), StateEncoder(self.spec.team, self.config)
        sizes = mixer_spec(agent, state), self.config.critic_size
        return {"agent": agent, "state": state, "mixer": ShiftedSum(*sizes), "critic": JointValue(*sizes)}

    def loss(self, batch: Tensors) -> Loss:
        online, target = self.values(batch), self.values(batch, target=True)
        next_actions = (online if self.config.double_q else target).greedy()
        targets = td_returns(self, batch, target.through("critic").value(next_actions))
        critic, greedy = online.through("critic"), online.greedy()[:, :-1]
        joint = critic.value(online.taken)
        td = td_objective(joint, targets, self.rewards, self.config.huber)

        gap_at_greedy = online.value(greedy) - tf.stop_gradient(critic.value(greedy))
        gap_at_taken = online.value(online.taken) - tf.stop_gradient(joint)
        terms = {
            "critic_loss": td.terms["loss"],
            "opt_loss": Term(tf.square(gap_at_greedy), self.config.opt_weight),
            "nopt_loss": Term(tf.square(tf.minimum(gap_at_taken, 0.0)), self.config.nopt_weight),
        }
        return with_penalty(self, Loss(terms, td.metrics, td.errors), online)
