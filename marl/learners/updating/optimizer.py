"""Adam and RMSProp on fused kernels, with clipping and weight penalties."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from marl.batch import Tensor
from marl.config.keys import LearningSettings
from marl.kernels.native import ops as native
from marl.networks.weights import Variables


class Optimizer:
    """Slots are named after their variables, so a checkpoint does not depend on any order."""

    def __init__(self, trained: Variables, settings: LearningSettings) -> None:
        self.trained, self._settings = trained, settings
        self.iterations = tf.Variable(0, dtype=tf.int64, trainable=False)
        kinds = ["momentum", "square", "mean"] if settings.optimizer.centred else ["momentum", "square"]
        self.slots = {
            kind: {name: tf.Variable(tf.zeros_like(v), trainable=False) for name, v in trained.items()}
            for kind in kinds
        }

    def clipped(self, gradients: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The gradients with the penalties, clipped, and their norm before clipping."""
        settings = self._settings
        gradients = [self._penalised(g, v) for g, v in zip(gradients, self.trained.values(), strict=True)]
        norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))
        if settings.grad_clip and settings.grad_clip_by == "global":
            factor = settings.grad_clip / tf.maximum(norm, settings.grad_clip)
            gradients = [gradient * factor for gradient in gradients]
        elif settings.grad_clip:
            gradients = [tf.clip_by_norm(gradient, settings.grad_clip) for gradient in gradients]
        return gradients, norm

    def apply(self, gradients: list[Tensor], rate: Tensor) -> None:
        """Take one step along gradients from `clipped`."""
        optimizer = self._settings.optimizer
        count = tf.cast(self.iterations.assign_add(1), tf.float32)
        powers = {"beta1_power": optimizer.momentum**count, "beta2_power": optimizer.decay**count}
        for (name, variable), gradient in zip(self.trained.items(), gradients, strict=True):
            slot = {kind: slots[name].handle for kind, slots in self.slots.items()}
            shared = {"var": variable.handle, "grad": gradient, "lr": rate, "epsilon": optimizer.epsilon}
            if optimizer.name == "adam":
                tf.raw_ops.ResourceApplyAdam(
                    m=slot["momentum"],
                    v=slot["square"],
                    beta1=optimizer.momentum,
                    beta2=optimizer.decay,
                    **powers,
                    **shared,
                )
                continue
            shared |= {
                "ms": slot["square"],
                "mom": slot["momentum"],
                "rho": optimizer.decay,
                "momentum": optimizer.momentum,
            }
            if optimizer.centred:
                tf.raw_ops.ResourceApplyCenteredRMSProp(mg=slot["mean"], **shared)
            else:
                tf.raw_ops.ResourceApplyRMSProp(**shared)

    @property
    def has_native_form(self) -> bool:
        """Whether `step_natively` can stand for `clipped` and `apply`."""
        settings = self._settings
        clips_globally = settings.grad_clip_by == "global" or not settings.grad_clip
        dtypes = {variable.dtype for variable in self.trained.values()}
        return settings.optimizer.name == "adam" and clips_globally and dtypes == {tf.float32}

    def step_natively(
        self, gradients: list[Tensor], rate: Tensor, targets: Sequence[tf.Variable] = (), tau: Tensor = 0.0
    ) -> Tensor:
        """Clip and apply the gradients, and give their norm. `targets` then follow by the share `tau`."""
        adam, variables = self._settings.optimizer, list(self.trained.values())
        count = tf.cast(self.iterations.assign_add(1), tf.float32)
        return native.adam(
            list(map(self._penalised, gradients, variables)),
            variables,
            list(self.slots["momentum"].values()),
            list(self.slots["square"].values()),
            rate=rate * tf.sqrt(1 - adam.decay**count) / (1 - adam.momentum**count),
            beta1=adam.momentum,
            beta2=adam.decay,
            epsilon=adam.epsilon,
            clip=self._settings.grad_clip or 0.0,
            targets=targets,
            tau=tau,
        )

    def _penalised(self, gradient: Tensor, variable: tf.Variable) -> Tensor:
        """Add the gradient of `l1 Σ|w| + l2 Σw²`. Biases and other vectors are not penalised."""
        if variable.shape.rank >= 2 and self._settings.l1:
            gradient += self._settings.l1 * tf.sign(variable)
        if variable.shape.rank >= 2 and self._settings.l2:
            gradient += 2 * self._settings.l2 * variable
        return gradient
