"""The optimizers, with clipping, weight penalties, Keras's constraints and the move of the target copy."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.config.common import Config
from marl.errors import InputError
from marl.kernels.native import ops as native
from marl.networks.weights import Variables

log = logging.getLogger("marl")

Constraints = Mapping[str, Callable[[Tensor], Tensor]]


class Optimizer:
    """Steps the `trained` variables by a subclass's rule.

    Attributes:
        iterations: Counts the steps.
        slots: The rule's state. It is named after the variables, so a checkpoint depends on no order.
    """

    kinds: ClassVar[tuple[str, ...]] = ("momentum", "square")

    def __init__(self, trained: Variables, config: Config, constraints: Constraints) -> None:
        self.trained = trained
        self._config = config
        self._settings = config.optimizer
        self._constraints = {name: constraints[name] for name in trained if name in constraints}
        self.iterations = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.slots: dict[str, Any] = {kind: _zeros_like(trained) for kind in self.kinds}

    def step(
        self,
        gradients: list[Tensor],
        rate: Tensor,
        natively: bool = False,
        targets: Sequence[tf.Variable] = (),
        tau: Tensor = 0.0,
    ) -> Tensor:
        """Clip and apply the gradients. Give the `squared_norms` that they had before clipping.

        Args:
            natively: Use a C kernel where one covers these settings.
            targets: Copies of the trained variables, which then move the share `tau` of the way to them.
        """
        gradients = self._counted_and_penalised(gradients)
        squares = squared_norms(gradients)
        self._descend(dict(zip(self.trained, self._clipped(gradients, squares), strict=True)), rate)
        for name, constraint in self._constraints.items():
            self.trained[name].assign(constraint(self.trained[name]), read_value=False)
        for target, variable in zip(targets, self.trained.values(), strict=False):
            target.assign((1 - tau) * target + tau * variable, read_value=False)
        return squares

    def allow_clearing(self) -> None:
        """Add the state that `clear` needs. Call this before the first step is traced."""
        networks = dict.fromkeys(map(_network_of, self.trained))
        self.slots["cleared_at"] = {
            name: tf.Variable(0, dtype=tf.int64, trainable=False) for name in networks
        }

    def clear(self, names: Collection[str]) -> None:
        """Forget the past gradients of these variables, and start their bias correction anew."""
        for name in self.trained.keys() & names:
            for kind in self.slots.keys() - {"cleared_at"}:
                self.slots[kind][name].assign(tf.zeros_like(self.trained[name]))
            self.slots["cleared_at"][_network_of(name)].assign(self.iterations)

    def _descend(self, gradients: Mapping[str, Tensor], rate: Tensor) -> None:
        raise NotImplementedError

    def _counted_and_penalised(self, gradients: list[Tensor]) -> list[Tensor]:
        """Count a step, and add the gradient of `l1 Σ|w| + l2 Σw²`. Biases and gains are not penalised."""
        self.iterations.assign_add(1, read_value=False)
        penalised = []
        for gradient, variable in zip(gradients, self.trained.values(), strict=True):
            if variable.shape.rank >= 2 and self._config.l1:
                gradient += self._config.l1 * tf.sign(variable)
            if variable.shape.rank >= 2 and self._config.l2:
                gradient += 2 * self._config.l2 * variable
            penalised.append(gradient)
        return penalised

    def _clipped(self, gradients: list[Tensor], squares: Tensor) -> list[Tensor]:
        bound = self._config.grad_clip
        if not bound:
            return gradients
        if self._config.grad_clip_by == "variable":
            return [tf.clip_by_norm(gradient, bound) for gradient in gradients]
        factor = bound / tf.maximum(tf.sqrt(tf.reduce_sum(squares)), bound)
        return [gradient * factor for gradient in gradients]


class Adam(Optimizer):
    """Adam (Kingma and Ba 2015) and, with `weight_decay`, AdamW (Loshchilov and Hutter 2019)."""

    def step(
        self,
        gradients: list[Tensor],
        rate: Tensor,
        natively: bool = False,
        targets: Sequence[tf.Variable] = (),
        tau: Tensor = 0.0,
    ) -> Tensor:
        if not (natively and self._has_native_form()):
            return super().step(gradients, rate, natively, targets, tau)
        gradients = self._counted_and_penalised(gradients)
        first, second = self._powers(_network_of(next(iter(self.trained))))
        return native.adam(
            gradients,
            list(self.trained.values()),
            list(self.slots["momentum"].values()),
            list(self.slots["square"].values()),
            rate=rate * tf.sqrt(1 - second) / (1 - first),
            beta1=self._settings.momentum,
            beta2=self._settings.decay,
            epsilon=self._settings.epsilon,
            clip=self._config.grad_clip or 0.0,
            targets=targets,
            tau=tau,
        )

    def _descend(self, gradients: Mapping[str, Tensor], rate: Tensor) -> None:
        powers = cache(self._powers)
        for name, gradient in gradients.items():
            first, second = powers(_network_of(name))
            self._decay(name, rate)
            tf.raw_ops.ResourceApplyAdam(
                var=self.trained[name].handle,
                m=self.slots["momentum"][name].handle,
                v=self.slots["square"][name].handle,
                grad=gradient,
                lr=rate,
                beta1=self._settings.momentum,
                beta2=self._settings.decay,
                beta1_power=first,
                beta2_power=second,
                epsilon=self._settings.epsilon,
            )

    def _decay(self, name: str, rate: Tensor) -> None:
        variable = self.trained[name]
        if self._settings.weight_decay and variable.shape.rank >= 2:
            variable.assign_sub(rate * self._settings.weight_decay * variable, read_value=False)

    def _powers(self, network: str) -> tuple[Tensor, Tensor]:
        """Give β₁ⁿ and β₂ⁿ at a network's step n, for the bias correction."""
        steps = self.iterations.read_value()
        if "cleared_at" in self.slots:
            steps -= self.slots["cleared_at"][network]
        count = tf.cast(steps, tf.float32)
        return self._settings.momentum**count, self._settings.decay**count

    def _has_native_form(self) -> bool:
        clips_globally = self._config.grad_clip_by == "global" or not self._config.grad_clip
        is_float32 = {variable.dtype for variable in self.trained.values()} == {tf.float32}
        has_one_count = len(self.slots.get("cleared_at", ())) <= 1
        is_plain_adam = self._settings.name == "adam" and not self._constraints
        return is_plain_adam and clips_globally and is_float32 and has_one_count


class Muon(Adam):
    """Muon (Jordan et al. 2024) steps each hidden matrix along its orthogonalised momentum.

    A matrix counts as hidden if both of its sides are multiples of the networks' narrowest width.
    The other weights are left to Adam.
    """

    MOMENTUM = 0.95

    def _descend(self, gradients: Mapping[str, Tensor], rate: Tensor) -> None:
        width = min([self._config.hidden_size, *self._config.widths])
        shapes = {name: variable.shape for name, variable in self.trained.items()}
        hidden = [name for name, s in shapes.items() if s.rank == 2 and s[0] % width == s[1] % width == 0]
        super()._descend({name: x for name, x in gradients.items() if name not in hidden}, rate)

        for name in hidden:
            momentum = self.slots["momentum"][name]
            momentum.assign(self.MOMENTUM * momentum + gradients[name], read_value=False)
            direction = orthogonalised(gradients[name] + self.MOMENTUM * momentum)  # Nesterov's
            inputs, outputs = shapes[name]
            scale = self._settings.matrix_factor * max(1, outputs / inputs) ** 0.5
            self._decay(name, rate)
            self.trained[name].assign_sub(rate * scale * direction, read_value=False)


class RMSProp(Optimizer):
    """RMSProp, with momentum and in its centred form if the settings say so."""

    def __init__(self, trained: Variables, config: Config, constraints: Constraints) -> None:
        super().__init__(trained, config, constraints)
        if self._settings.centred:
            self.slots["mean"] = _zeros_like(trained)

    def _descend(self, gradients: Mapping[str, Tensor], rate: Tensor) -> None:
        for name, gradient in gradients.items():
            arguments = {
                "var": self.trained[name].handle,
                "ms": self.slots["square"][name].handle,
                "mom": self.slots["momentum"][name].handle,
                "grad": gradient,
                "lr": rate,
                "rho": self._settings.decay,
                "momentum": self._settings.momentum,
                "epsilon": self._settings.epsilon,
            }
            if self._settings.centred:
                tf.raw_ops.ResourceApplyCenteredRMSProp(mg=self.slots["mean"][name].handle, **arguments)
            else:
                tf.raw_ops.ResourceApplyRMSProp(**arguments)


class FromKeras(Optimizer):
    """A learner's own Keras optimizer. It keeps its learning rate, which `lr_schedule` multiplies.

    Args:
        usual_rate: The rate that `step` is given while the schedule is at 1.
    """

    kinds = ()

    def __init__(
        self, own: Any, usual_rate: float, trained: Variables, config: Config, constraints: Constraints
    ) -> None:
        super().__init__(trained, config, constraints)
        if not isinstance(own, keras.optimizers.Optimizer) or own.built:
            found = "one that is in use" if getattr(own, "built", False) is True else repr(own)
            raise InputError(
                f"The learner's optimizer(stage) gives {found}. Return a new Keras optimizer in each call, "
                "such as keras.optimizers.Lion(self.config.lr)."
            )
        self._own = own
        self._usual_rate = usual_rate
        has_schedule = not isinstance(own.learning_rate, keras.Variable)
        self._own_rate = None if has_schedule else float(own.learning_rate.numpy())
        if self._own_rate is None or not math.isclose(self._own_rate, usual_rate, rel_tol=1e-6):
            log.warning(
                "The learner's optimizer has a learning rate of its own, so the key `lr` and the logged rate "
                "do not describe it. Build it with self.config.lr for the key to set it."
            )
        self._owners = _built(own, trained)
        self._initial = [variable.numpy() for variable in own.variables]
        self.slots["keras"] = list(own.variables)

    def clear(self, names: Collection[str]) -> None:
        # Keras has one count of steps for all its variables, which is also a schedule's place.
        restarts = self.trained.keys() <= set(names) and self._own_rate is not None
        for variable, initial in zip(self._own.variables, self._initial, strict=True):
            owner = self._owners.get(id(variable))
            if owner in names or (owner is None and restarts):
                variable.assign(initial)

    def _descend(self, gradients: Mapping[str, Tensor], rate: Tensor) -> None:
        if self._own_rate is not None:
            self._own.learning_rate = self._own_rate * tf.math.divide_no_nan(rate, self._usual_rate)
        self._own.apply(list(gradients.values()), list(self.trained.values()))


RULES: dict[str, type[Optimizer]] = {"adam": Adam, "adamw": Adam, "muon": Muon, "rmsprop": RMSProp}


def squared_norms(gradients: Sequence[Tensor]) -> Tensor:
    """Give a vector with each gradient's sum of squares."""
    return 2 * tf.stack([tf.cast(tf.nn.l2_loss(gradient), tf.float32) for gradient in gradients])


def orthogonalised(x: Tensor) -> Tensor:
    """Bring a matrix's singular values near 1, by five steps of a Newton-Schulz iteration."""
    if x.shape[0] > x.shape[1]:
        return tf.transpose(orthogonalised(tf.transpose(x)))
    x /= tf.norm(x) + 1e-7
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_b=True)
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


def _network_of(weight: str) -> str:
    return weight.partition("/")[0]


def _zeros_like(variables: Variables) -> Variables:
    return {name: tf.Variable(tf.zeros_like(v), trainable=False) for name, v in variables.items()}


def _built(optimizer: Any, trained: Variables) -> dict[int, str | None]:
    """Build a Keras optimizer. Give, by the id of each of its slots, the name of the variable it is for."""
    names = {id(variable): name for name, variable in trained.items()}
    owners = {}
    add = optimizer.add_variable_from_reference

    def add_and_note(reference_variable: tf.Variable, *arguments: Any, **keywords: Any) -> Any:
        slot = add(reference_variable, *arguments, **keywords)
        owners[id(slot)] = names.get(id(reference_variable))
        return slot

    optimizer.add_variable_from_reference = add_and_note
    optimizer.build(list(trained.values()))
    return owners
