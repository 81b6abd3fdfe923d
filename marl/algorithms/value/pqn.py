"""PQN (Gallici et al. 2025): Q-learning on fresh experience, with no replay and no target copy."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import Tensors
from marl.config.common import Config
from marl.learners.base import Learner, Loss, Networks
from marl.learners.minibatches import Epochs
from marl.learners.mixing import TeamValues
from marl.learners.q import td_loss
from marl.ops.returns import lambda_returns
from marl_envs import TeamSpec


class PQNLearner(Learner):
    """Computes a round's Q(λ) returns once, before its first gradient step, and then fits them."""

    def __init__(
        self, config: Config, spec: TeamSpec, build: Callable[[], Networks], epochs: Epochs, td_lambda: float
    ) -> None:
        self._lambda = td_lambda
        super().__init__(config, spec, build, epochs=epochs)

    def prepare(self, batch: Tensors) -> Tensors:
        """Adds `targets [B, T, 1]`."""
        team = TeamValues(self.eval, batch, self.packing(batch), training=False)
        rewards, discounts = self.rewards(batch)
        mask = tf.cast(batch["mask"], tf.float32)[..., None]
        targets = lambda_returns(rewards, discounts, team.value(team.greedy()), mask, self._lambda)
        return batch | {"targets": targets}

    def loss(self, batch: Tensors) -> Loss:
        team = TeamValues(self.eval, batch, self.packing(batch, final=False), training=True)
        return td_loss(batch, self.rewards, team.value(team.taken), batch["targets"], tf.square)
