"""Q-learning for a team: IQL, VDN, QMIX, any other mixer, and DQN."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.q import QSettings
from marl.learners.base import Learner, Loss, Networks, mean, row_means
from marl.learners.minibatches import Epochs
from marl.learners.mixing import TeamValues
from marl.learners.rewards import Rewards
from marl.ops import returns
from marl_envs import TeamSpec


def td_loss(
    batch: Tensors, rewards: Rewards, values: Tensor, targets: Tensor, penalty: Callable[[Tensor], Tensor]
) -> Loss:
    """The mean `penalty` of the TD errors of `values [B, T, n]`."""
    errors = values - targets
    sizes = tf.abs(errors)
    metrics = {
        "td_error": mean(batch, sizes),
        "q_mean": mean(batch, rewards.raw_values(values)),
        "target_mean": mean(batch, rewards.raw_values(targets)),
    }
    return Loss(mean(batch, penalty(errors), corrected=True), metrics, row_means(batch, sizes))


class QLearner(Learner):
    """Fits the value of the actions taken to a return that bootstraps from the target copy.

    With a mixer there is one TD error a step, and without one an error for each agent. A dead agent then
    keeps learning the value of doing nothing, because the team's rewards go on.
    """

    def __init__(
        self, config: QSettings, spec: TeamSpec, build: Callable[[], Networks], epochs: Epochs | None = None
    ) -> None:
        self.config = config
        super().__init__(config, spec, build, (config.target.every, config.target.tau or 1.0), epochs)

    def loss(self, batch: Tensors) -> Loss:
        return self.objective(batch, *self.views(batch))

    def objective(self, batch: Tensors, online: TeamValues, target: TeamValues) -> Loss:
        best = (online if self.config.double_q else target).greedy()
        targets = self.targets(batch, target.value(best))
        values = online.value(online.taken)
        return self.td_loss(batch, values, targets)

    def views(self, batch: Tensors) -> tuple[TeamValues, TeamValues]:
        """The batch as the trained copy and the target copy see it."""
        packing = self.packing(batch)
        return TeamValues(self.eval, batch, packing, True), TeamValues(self.target, batch, packing, False)

    def targets(self, batch: Tensors, values: Tensor) -> Tensor:
        """Returns `[B, T, n]` that bootstrap from `values [B, T + 1, n]`."""
        rewards, discounts = self.rewards(batch)
        mask = tf.cast(batch["mask"], tf.float32)[..., None]
        if self.config.n_step:
            return returns.n_step_returns(rewards, discounts, values, mask, self.config.n_step)
        return returns.lambda_returns(rewards, discounts, values, mask, self.config.td_lambda or 0.0)

    def td_loss(self, batch: Tensors, values: Tensor, targets: Tensor) -> Loss:
        return td_loss(batch, self.rewards, values, targets, self.penalty)

    def penalty(self, errors: Tensor) -> Tensor:
        """The squared error; with `huber`, a straight line beyond that bound."""
        if self.config.huber is None:
            return tf.square(errors)
        inside = tf.minimum(tf.abs(errors), self.config.huber)
        return inside * (2 * tf.abs(errors) - inside)
