"""An update in two halves: a worker computes the gradient, and the master applies it."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl.batch import Tensors
from marl.learners.base import OBSERVED, Learner, finite_metrics
from marl.learners.variables import written_variables
from marl.networks.weights import Variables
from marl_envs.spec import Arrays


class Exchange:
    """For a learner that takes one gradient step on each fresh batch.

    `compute` on one copy and `apply` on another do what `Learner.update` does. Beside the gradient, a
    message holds what the master's running statistics need: no images, and nothing of a worker's replay.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._shapes = [v.shape for v in learner.eval_variables.values() if v.trainable]
        self._written = written_variables(learner.eval_variables)
        self._compute, self._apply = learner.compiled(self._worker_half), learner.compiled(self._master_half)

    @property
    def variables(self) -> Variables:
        """What a worker needs of the master: all but the optimizer's state."""
        return {k: v for k, v in self._learner.variables.items() if not k.startswith("optimizer/")}

    def compute(self, batch: Arrays) -> tuple[Arrays, dict[str, float]]:
        """The message for the master, and the metrics."""
        outputs = self._compute(batch)
        metrics = {key[7:]: outputs.pop(key) for key in list(outputs) if key.startswith("metric/")}
        return outputs | {key: batch[key] for key in OBSERVED if key in batch}, finite_metrics(metrics)

    def apply(self, message: Arrays, rate: float) -> None:
        self._apply(message | {"rate": np.float32(rate)})

    def _worker_half(self, batch: Tensors) -> Tensors:
        learner = self._learner
        learner.rewards.observe(batch)
        batch = learner.observe_targets(learner.prepare(batch))
        gradients, metrics, _ = learner.gradients(batch)
        gradients, metrics["grad_norm"] = learner.optimizer.clipped(gradients)
        return {
            "gradient": tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0),
            **({"returns": batch["returns"]} if "returns" in batch else {}),
            **{f"written/{name}": tf.identity(variable) for name, variable in self._written.items()},
            **{f"metric/{key}": value for key, value in metrics.items()},
        }

    def _master_half(self, message: Tensors) -> Tensors:
        learner = self._learner
        learner.rewards.observe(message)
        learner.observe_targets(message)
        for name, variable in self._written.items():
            variable.assign(message[f"written/{name}"])
        pieces = tf.split(message["gradient"], [shape.num_elements() for shape in self._shapes])
        learner.descend(list(map(tf.reshape, pieces, self._shapes)), message["rate"])
        learner.observe_inputs(message)
        return {}
