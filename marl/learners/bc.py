"""Behaviour cloning (Pomerleau 1988): fit each agent's policy to the actions that it took in a dataset."""

from __future__ import annotations

import tensorflow as tf

from marl import ops
from marl.agents import Sampling
from marl.learners import Learner, Loss
from marl.learners.settings.bc import BCSettings
from marl.networks import AgentNetwork, PolicyHead, SquashedHead, TeamNetwork
from marl.ops import Tensors
from marl_envs import TeamSpec


class CloningLearner(Learner):
    """Minimises the cross-entropy of the choices, and the squared error of the controls."""

    settings = BCSettings
    config: BCSettings
    actor = Sampling

    @classmethod
    def agent_network(cls, config: BCSettings, team: TeamSpec) -> AgentNetwork:
        """Make the actor of a policy gradient or, with `squash`, of an off-policy actor-critic."""
        head = SquashedHead(team) if config.squash else PolicyHead(team, config.sharing, config.initial_std)
        return TeamNetwork(config, team, head)

    def loss(self, batch: Tensors) -> Loss:
        batch = ops.without_final(batch)
        policy = self.networks["agent"].head.distribution(self.outputs(batch).scores, batch.get("legal"))
        share = batch["acting_share"]  # makes a mean over the agents one over those that acted
        metrics = {}
        if "actions" in batch:
            agrees = tf.reduce_all(policy.mode()["actions"] == batch["actions"], axis=-1)
            metrics["accuracy"] = share * tf.cast(agrees, tf.float32)
        return Loss(share * policy.cloning_loss(batch, self.config.smoothing), metrics)
