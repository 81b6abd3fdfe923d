"""Behaviour cloning (Pomerleau 1988)."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from marl.batch import Tensors
from marl.learners.actor_critic import actor_share, with_actor_share
from marl.learners.base import Learner
from marl.learners.loss import Loss, Term
from marl.networks import factories
from marl.networks.team import TeamNetwork
from marl_envs import TeamSpec


def network(config: Any, spec: TeamSpec) -> TeamNetwork:
    """The actor of a policy gradient or, with `squash`, of an off-policy actor-critic."""
    return (factories.squashed_network if config.squash else factories.policy_network)(config, spec)


class CloningLearner(Learner):
    """Fits each agent's policy to the actions that it took."""

    def prepare(self, batch: Tensors) -> Tensors:
        return with_actor_share(batch)

    def loss(self, batch: Tensors) -> Loss:
        agent = self.networks["agent"]
        scores, _ = agent.unroll(batch, self.packing(batch, final=False), training=True)
        policy = agent.head.distribution(scores, batch["legal"][:, :-1] if "legal" in batch else None)
        share = actor_share(batch)
        metrics = {}
        if "actions" in batch:
            agrees = tf.reduce_all(policy.mode()["actions"] == batch["actions"], axis=-1)
            metrics["accuracy"] = tf.cast(agrees, tf.float32) * share
        return Loss({"loss": Term(policy.cloning_loss(batch, self.config.smoothing) * share)}, metrics)
