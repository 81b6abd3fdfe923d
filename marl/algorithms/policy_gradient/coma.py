"""COMA (Foerster et al. 2018)."""

from __future__ import annotations

from dataclasses import replace

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.kernels.categorical import log_softmax
from marl.kernels.packing import Packing
from marl.learners.actor_critic import actor_share, actor_terms, with_actor_share
from marl.learners.base import Learner, Networks, real_steps
from marl.learners.loss import Loss
from marl.learners.q import td_objective
from marl.networks import CriticInputs, scope
from marl.networks.custom.action_critic import ActionCritic, DenseCritic
from marl.ops.choices import pick
from marl.ops.distributions import gumbel
from marl.ops.returns import counterfactual_advantages, lambda_returns


class CounterfactualCritic(DenseCritic):
    """Features for each agent from the state, its own observation and the other agents' actions."""

    def reads(self, inputs: CriticInputs, own: list[Tensor]) -> Tensor:
        state = tf.repeat(inputs.state[:, None], self.spec.n_agents, axis=1)
        return tf.concat([state, inputs.obs, *own], axis=-1)


class COMALearner(Learner):
    """The critic values each of an agent's actions with the others' fixed, which gives it a baseline."""

    def build_networks(self) -> Networks:
        critic = ActionCritic(self.spec.team, self.config, CounterfactualCritic, outputs=self.spec.n_actions)
        return {"agent": self.spec.agent_network(), "critic": critic}

    def prepare(self, batch: Tensors) -> Tensors:
        return with_actor_share(batch)

    def loss(self, batch: Tensors) -> Loss:
        packing, (scores, hidden) = self.packing(batch), self.outputs(batch)
        log_probs = log_softmax(scores, batch["legal"])  # [B, T + 1, N, A]
        taken = batch["actions"][..., 0]
        # No action follows a sequence's last observation, so there one is drawn to bootstrap from.
        drawn = tf.argmax(log_probs + gumbel(tf.shape(log_probs), batch["seed"]), -1, tf.int32)
        one_more = [[0, 0], [0, 1], [0, 0]]
        actions = tf.where(tf.pad(real_steps(batch), one_more) > 0, tf.pad(taken, one_more), drawn)

        values = pick(self._q(self.target_networks, batch, hidden, actions, packing), actions)
        targets = lambda_returns(*self.rewards(batch), values, real_steps(batch), self.config.td_lambda)
        q = self._q(self.networks, batch, hidden, actions, packing)[:, :-1]
        td = td_objective(pick(q, taken), targets, self.rewards)

        log_probs, share = log_probs[:, :-1], actor_share(batch)
        advantages = counterfactual_advantages(q, tf.exp(log_probs), taken)
        entropy = -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=-1)
        policy, bonus = actor_terms(self, -pick(log_probs, taken) * advantages * share, entropy * share)
        value = td.terms["loss"]._replace(weight=self.config.value_weight)
        return replace(td, terms={"policy_loss": policy, "value_loss": value, "entropy": bonus})

    def _q(self, copy: Networks, batch: Tensors, hidden: Tensor, actions: Tensor, packing: Packing) -> Tensor:
        """`[B, T + 1, N, A]`: the team's value of each action of each agent, beside the others' `actions`."""
        n, a, training = self.spec.n_agents, self.spec.n_actions, copy is self.networks
        joint = tf.one_hot(packing.pack(actions), a)  # [R, N, A]
        others = tf.reshape(joint[:, None] * (1 - tf.eye(n))[..., None], [-1, n, n * a])
        seen = copy["critic"].seen(batch, hidden, packing, training)
        with scope.counting(packing.real_rows if training else None):
            return packing.unpack(copy["critic"].values(seen, {"other_actions": others}, training)[0])
