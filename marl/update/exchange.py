"""An update in two halves: a gradient worker computes the gradient, and the driver applies it."""

from __future__ import annotations

from functools import partial

import numpy as np
import tensorflow as tf

from marl.batch import Tensors
from marl.networks.weights import Variables
from marl.parts import naming
from marl.update import step
from marl.update.gradients import stage_gradients
from marl.update.metrics import finite_metrics, gradient_norms, of_later_stage
from marl.update.optimizer import squared_norms
from marl.update.repeats import when_due
from marl.update.updater import Updater, for_statistics
from marl_envs.spec import Arrays


class Exchange:
    """Serves a learner that takes one gradient step on each fresh batch.

    `compute` on one copy and `apply` on another do what `Updater.update` does, except that all stages see
    the same weights. Beside the gradients, a message holds what the driver's running statistics need: no
    images, and nothing of a worker's replay.
    """

    def __init__(self, updater: Updater) -> None:
        self._updater = updater
        self._state = updater.state
        self._compute = updater.compiled(self._worker_half)
        self._apply = updater.compiled(self._driver_half)

    @property
    def variables(self) -> Variables:
        """What a worker needs of the driver: all but the optimizers' slots."""
        variables = self._state.variables
        return {
            k: v for k, v in variables.items() if not k.startswith("optimizer") or k.endswith("/iterations")
        }

    def compute(self, batch: Arrays, progress: float) -> tuple[Arrays, dict[str, float]]:
        """Give the message for the driver, and the metrics."""
        if not self._state.iterations.numpy():
            self._updater.observe_first(batch)
        with naming(self._state.config.own_code, "while learning"):
            outputs = self._compute(batch | self._updater.moment(progress))
        names = [key for key in outputs if key.startswith("metric/")]
        metrics = {name.removeprefix("metric/"): outputs.pop(name) for name in names}
        message = outputs | for_statistics(batch)
        return message, finite_metrics(metrics, self._state.config.own_code)

    def apply(self, message: Arrays, rate: float, progress: float) -> None:
        """Take a worker's step, at the learning rate `rate`."""
        if not self._state.iterations.numpy():
            self._updater.observe_first(message)
        self._apply(message | self._updater.moment(progress) | {"rate": np.float32(rate)})
        self._updater.observe(message)

    def _worker_half(self, inputs: Tensors) -> Tensors:
        state = self._state
        moment = self._updater.take_moment(inputs)
        batch, all_metrics = step.prepare_rollouts(state, inputs, moment)
        message = {"returns": batch["returns"]} if "returns" in batch else {}
        for stage in state.stages:
            gradients, metrics, _ = stage_gradients(state, stage, batch, moment)
            metrics |= gradient_norms(state.optimizers[stage.name].trained, squared_norms(gradients))
            message[f"gradient/{stage.name}"] = tf.concat([tf.reshape(x, [-1]) for x in gradients], 0)
            all_metrics |= (
                of_later_stage(stage.name, metrics | {"due": tf.ones([])}) if stage.name else metrics
            )
        message |= {f"metric/{name}": value for name, value in all_metrics.items()}
        return message | {f"written/{name}": tf.identity(v) for name, v in state.written.items()}

    def _driver_half(self, message: Tensors) -> None:
        state = self._state
        self._updater.take_moment(message)
        state.learner.reward_scaling.observe(message)
        state.learner.observe_returns(message)
        for name, variable in state.written.items():
            variable.assign(message[f"written/{name}"])
        for stage in state.stages:
            shapes = [variable.shape for variable in state.optimizers[stage.name].trained.values()]
            pieces = tf.split(message[f"gradient/{stage.name}"], [shape.num_elements() for shape in shapes])
            gradients = list(map(tf.reshape, pieces, shapes))
            when_due(
                state.iterations,
                stage.every,
                partial(step.apply_gradients, state, stage, gradients, message["rate"]),
            )
