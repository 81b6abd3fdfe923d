"""An update in two halves: a gradient worker computes the gradient, and the driver applies it."""

from __future__ import annotations

from functools import partial

import numpy as np
import tensorflow as tf

from marl.batch import Tensors
from marl.learners.updating.metrics import finite_metrics, norms_by_network, of_later_stage
from marl.learners.updating.repeats import when_due
from marl.learners.updating.updater import STATISTICS_READ, Updater
from marl.networks.weights import Variables
from marl_envs.spec import Arrays


class Exchange:
    """For a learner that takes one gradient step on each fresh batch.

    `compute` on one copy and `apply` on another do what `Updater.update` does, except that all stages see
    the same weights. Beside the gradients, a message holds what the driver's running statistics need: no
    images, and nothing of a worker's replay.
    """

    def __init__(self, updater: Updater) -> None:
        self._updater = updater
        self._compute, self._apply = updater.compiled(self._worker_half), updater.compiled(self._driver_half)

    @property
    def variables(self) -> Variables:
        """What a worker needs of the driver: all but the optimizers' state."""
        own = {k: v for k, v in self._updater.variables.items() if not k.startswith("optimizer")}
        return own | {"progress": self._updater.progress}

    def compute(self, batch: Arrays) -> tuple[Arrays, dict[str, float]]:
        """The message for the driver, and the metrics."""
        outputs = self._compute(batch)
        metrics = {key[7:]: outputs.pop(key) for key in list(outputs) if key.startswith("metric/")}
        return outputs | {key: batch[key] for key in STATISTICS_READ if key in batch}, finite_metrics(metrics)

    def apply(self, message: Arrays, rate: float) -> None:
        """Take a worker's step, at the learning rate `rate`."""
        self._apply(message | {"rate": np.float32(rate)})

    def _worker_half(self, batch: Tensors) -> Tensors:
        updater = self._updater
        batch, all_metrics = updater.prepare_fresh(batch)
        message = {"returns": batch["returns"]} if "returns" in batch else {}
        for stage in updater.stages:
            gradients, metrics, _ = updater.gradients(stage, batch)
            metrics |= norms_by_network(updater.optimizers[stage.name].trained, gradients)
            gradients, metrics["grad_norm"] = updater.optimizers[stage.name].clipped(gradients)
            message[f"gradient/{stage.name}"] = tf.concat([tf.reshape(x, [-1]) for x in gradients], 0)
            all_metrics |= (
                of_later_stage(stage.name, metrics | {"due": tf.ones([])}) if stage.name else metrics
            )
        message |= {f"metric/{name}": value for name, value in all_metrics.items()}
        return message | {f"written/{name}": tf.identity(v) for name, v in updater.written.items()}

    def _driver_half(self, message: Tensors) -> None:
        updater = self._updater
        updater.learner.rewards.observe(message)
        updater.learner.observe_targets(message)
        for name, variable in updater.written.items():
            variable.assign(message[f"written/{name}"])
        for stage in updater.stages:
            shapes = [variable.shape for variable in updater.optimizers[stage.name].trained.values()]
            pieces = tf.split(message[f"gradient/{stage.name}"], [shape.num_elements() for shape in shapes])
            descend = partial(updater.descend, stage, list(map(tf.reshape, pieces, shapes)), message["rate"])
            when_due(updater.optimizers[""].iterations, stage.every, descend)
        updater.observe_inputs(message)
