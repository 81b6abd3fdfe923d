"""Adam and RMSProp on fused kernels, with clipping, weight penalties and Keras's constraints."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

from marl.batch import Tensor
from marl.config.keys import LearningSettings
from marl.kernels.native import ops as native
from marl.networks.weights import Variables


class Optimizer:
    """Steps the `trained` variables. Slots are named after them, so a checkpoint depends on no order."""

    def __init__(
        self, trained: Variables, settings: LearningSettings, constraints: Mapping[str, Callable] = {}
    ) -> None:
        self.trained = trained
        self._settings = settings
        self._constraints = {name: constraints[name] for name in trained if name in constraints}
        self.iterations = tf.Variable(0, dtype=tf.int64, trainable=False)
        kinds = ["momentum", "square", "mean"] if settings.optimizer.centred else ["momentum", "square"]
        self.slots = {
            kind: {name: tf.Variable(tf.zeros_like(v), trainable=False) for name, v in trained.items()}
            for kind in kinds
        }

    def step(
        self,
        gradients: list[Tensor],
        rate: Tensor,
        natively: bool = False,
        targets: Sequence[tf.Variable] = (),
        tau: Tensor = 0.0,
    ) -> Tensor:
        """Clip and apply the gradients, and give their norm before clipping.

        Args:
            natively: Use the C kernel where it covers these settings.
            targets: Copies of the trained variables, which then move the share `tau` of the way to them.
        """
        variables = list(self.trained.values())
        gradients = list(map(self._penalised, gradients, variables))
        count = tf.cast(self.iterations.assign_add(1), tf.float32)
        if natively and self._has_native_form():
            return self._native_adam(gradients, rate, count, targets, tau)

        gradients, norm = self._clipped(gradients)
        apply = self._adam if self._settings.optimizer.name == "adam" else self._rmsprop
        apply(gradients, rate, count)
        for name, constraint in self._constraints.items():
            self.trained[name].assign(constraint(self.trained[name]), read_value=False)
        for target, variable in zip(targets, variables, strict=False):
            target.assign((1 - tau) * target + tau * variable, read_value=False)
        return norm

    def _penalised(self, gradient: Tensor, variable: tf.Variable) -> Tensor:
        """Add the gradient of `l1 Σ|w| + l2 Σw²`. Biases and other vectors are not penalised."""
        if variable.shape.rank >= 2 and self._settings.l1:
            gradient += self._settings.l1 * tf.sign(variable)
        if variable.shape.rank >= 2 and self._settings.l2:
            gradient += 2 * self._settings.l2 * variable
        return gradient

    def _clipped(self, gradients: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        bound = self._settings.grad_clip
        norm = global_norm(gradients)
        if bound and self._settings.grad_clip_by == "global":
            factor = bound / tf.maximum(norm, bound)
            gradients = [gradient * factor for gradient in gradients]
        elif bound:
            gradients = [tf.clip_by_norm(gradient, bound) for gradient in gradients]
        return gradients, norm

    def _adam(self, gradients: list[Tensor], rate: Tensor, count: Tensor) -> None:
        adam = self._settings.optimizer
        powers = {"beta1_power": adam.momentum**count, "beta2_power": adam.decay**count}
        for (name, variable), gradient in zip(self.trained.items(), gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self.slots["momentum"][name].handle,
                v=self.slots["square"][name].handle,
                grad=gradient,
                lr=rate,
                beta1=adam.momentum,
                beta2=adam.decay,
                epsilon=adam.epsilon,
                **powers,
            )

    def _rmsprop(self, gradients: list[Tensor], rate: Tensor, count: Tensor) -> None:
        rmsprop = self._settings.optimizer
        for (name, variable), gradient in zip(self.trained.items(), gradients, strict=True):
            arguments = {
                "var": variable.handle,
                "ms": self.slots["square"][name].handle,
                "mom": self.slots["momentum"][name].handle,
                "grad": gradient,
                "lr": rate,
                "rho": rmsprop.decay,
                "momentum": rmsprop.momentum,
                "epsilon": rmsprop.epsilon,
            }
            if rmsprop.centred:
                tf.raw_ops.ResourceApplyCenteredRMSProp(mg=self.slots["mean"][name].handle, **arguments)
            else:
                tf.raw_ops.ResourceApplyRMSProp(**arguments)

    def _has_native_form(self) -> bool:
        settings = self._settings
        clips_globally = settings.grad_clip_by == "global" or not settings.grad_clip
        is_float32 = {variable.dtype for variable in self.trained.values()} == {tf.float32}
        return settings.optimizer.name == "adam" and clips_globally and is_float32 and not self._constraints

    def _native_adam(
        self,
        gradients: list[Tensor],
        rate: Tensor,
        count: Tensor,
        targets: Sequence[tf.Variable],
        tau: Tensor,
    ) -> Tensor:
        adam = self._settings.optimizer
        return native.adam(
            gradients,
            list(self.trained.values()),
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


def global_norm(gradients: Sequence[Tensor]) -> Tensor:
    """Give the norm of all the gradients together."""
    return tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))
