"""Conservative Q-learning (Kumar et al. 2020), for learning from a fixed dataset."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.q import QConfig
from marl.learners.base import Loss, mean
from marl.learners.mixing import TeamValues
from marl.learners.q import QLearner
from marl.ops.choices import pick


def action_gap(q: Tensor, legal: Tensor, taken: Tensor) -> Tensor:
    """`log Σ exp Q(a) − Q(taken)` over the legal actions, `[...]` from `[..., A]`. It is 0 with no choice."""
    gap = tf.reduce_logsumexp(tf.where(legal, q, -1e30), axis=-1) - pick(q, taken)
    return tf.where(tf.reduce_any(legal, axis=-1), gap, 0.0)


class _Penalised(QLearner):
    """Lowers the values of actions that the data does not show, which nothing else would ever correct.

    The penalty is on each agent's own values, so its cost does not grow with the joint action space.
    """

    config: QConfig

    def objective(self, batch: Tensors, online: TeamValues, target: TeamValues) -> Loss:
        loss = super().objective(batch, online, target)
        steps = tf.shape(online.taken)[1]
        gaps = action_gap(online.q[:, :steps], online.legal[:, :steps], online.taken)
        gap = mean(batch, gaps, corrected=True)
        return Loss(
            loss.total + (self.config.cql_weight or 0) * gap, loss.metrics | {"cql_gap": gap}, loss.errors
        )


def conservative(learner: Callable[..., QLearner]) -> Callable[..., QLearner]:
    """A learner's class, or a `partial` of one, with the penalty added to its objective."""
    if isinstance(learner, partial):
        return partial(conservative(learner.func), *learner.args, **learner.keywords)
    assert isinstance(learner, type)
    return type(f"Conservative{learner.__name__}", (_Penalised, learner), {})
