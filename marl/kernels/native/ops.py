"""The native kernels as differentiable functions of float32 tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.gru import GRUWeights
from marl.kernels.native.library import load

ACTIVATIONS = ("linear", "relu", "tanh", "sigmoid", "elu")  # in the order of `Activation` in kernels.h


def dense(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor,
    activation: str = "linear",
    norm: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Compute `activation(layer_norm(x @ kernel + bias))`, of shape `[..., N]`.

    Args:
        x: The inputs, `[..., D]`.
        kernel: The weights, `[D, N]`.
        bias: The bias, `[N]`.
        activation: One of `ACTIVATIONS`.
        norm: The layer norm's scale and offset, each `[N]`. Without them there is none.
    """
    scale, offset = norm or [tf.constant([])] * 2
    y = load().ops.marl_dense(x, kernel, bias, scale, offset, activation=ACTIVATIONS.index(activation)).y
    y.set_shape([*x.shape[:-1], kernel.shape[1]])
    return y


def gru(x: Tensor, start: Tensor, sizes: Tensor, weights: GRUWeights, training: bool) -> Tensor:
    """Give a GRU's states `[..., H]` after each of the tightly packed inputs.

    Args:
        x: The inputs `[..., D]`, whose leading axes together are the packed rows.
        start: The states before the first step, `[..., H]`, with `sizes[0]` rows.
        sizes: The number of rows at each time, `[T]`. It never grows.
        weights: The GRU's weights.
        training: Whether to keep the gates. A gradient without them computes them again.
    """
    states = load().ops.marl_gru(x, start, sizes, *weights, training=training).states
    states.set_shape([*x.shape[:-1], weights.b_c.shape[0]])
    return states


def discounted_sum(terms: Tensor, factors: Tensor) -> Tensor:
    """Solve `y[:, t] = terms[:, t] + factors[:, t] * y[:, t + 1]` for `[B, T, ...]`, without a gradient."""
    sums = load().ops.marl_discounted_sum(terms, tf.broadcast_to(factors, tf.shape(terms)))
    sums.set_shape(terms.shape)
    return sums


def adam(
    gradients: Sequence[Tensor],
    variables: Sequence[tf.Variable],
    momenta: Sequence[tf.Variable],
    squares: Sequence[tf.Variable],
    *,
    rate: Tensor,
    beta1: float,
    beta2: float,
    epsilon: float,
    clip: float = 0.0,
    targets: Sequence[tf.Variable] = (),
    tau: Tensor = 0.0,
) -> Tensor:
    """Clip the gradients, take one step of Adam and move the targets. Gives the norm before clipping.

    Args:
        gradients: One for each of the `variables`, as are Adam's `momenta` and `squares`.
        rate: The learning rate, times the bias correction `√(1 − beta2ⁿ) / (1 − beta1ⁿ)` of step n.
        clip: The greatest norm of all gradients together, or 0 for any.
        targets: Copies of the variables, which move the share `tau` of the way to their new values.
    """
    handles = [[variable.handle for variable in group] for group in (variables, momenta, squares, targets)]
    settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "clip": clip}
    norm = load().ops.marl_adam(rate, tau, gradients, *handles, **settings)
    norm.set_shape([])
    return norm


@tf.RegisterGradient("MarlDense")
def _dense_gradient(op: tf.Operation, d_y: Tensor, *_: Any) -> list[Tensor | None]:
    unwanted = getattr(op, "skip_input_indices", None) or ()  # a tape says so of an observation
    gradients = load().ops.marl_dense_gradient(
        *op.inputs, *op.outputs, d_y, activation=op.get_attr("activation"), input_gradient=0 not in unwanted
    )
    return _shaped([None if i in unwanted else d for i, d in enumerate(gradients)], op.inputs)


@tf.RegisterGradient("MarlDenseGradient")
def _dense_second_gradient(op: tf.Operation, *d_gradients: Tensor) -> list[Tensor | None]:
    """For a loss that holds a gradient, such as a penalty on one. That is rare, so it takes plain ops."""
    inputs, d_y = list(op.inputs[:5]), op.inputs[-1]
    activation = keras.activations.get(ACTIVATIONS[op.get_attr("activation")])
    with tf.GradientTape() as outer:
        outer.watch([*inputs, d_y])
        with tf.GradientTape() as inner:
            inner.watch(inputs)
            x, kernel, bias, scale, offset = inputs
            y = tf.tensordot(x, kernel, 1) + bias
            if scale.shape[0]:
                y = tf.nn.batch_normalization(y, *tf.nn.moments(y, -1, keepdims=True), offset, scale, 1e-5)
            y = activation(y)
        gradients = inner.gradient(y, inputs, d_y, unconnected_gradients="zero")
        skipped = 0 if op.get_attr("input_gradient") else 1
        pairs = zip(gradients[skipped:], d_gradients[skipped:], strict=True)
        total = tf.add_n([tf.reduce_sum(gradient * d) for gradient, d in pairs])
    *d_inputs, d_d_y = outer.gradient(total, [*inputs, d_y])
    return [*d_inputs, None, None, None, d_d_y]


@tf.RegisterGradient("MarlGru")
def _gru_gradient(op: tf.Operation, d_states: Tensor, *_: Any) -> list[Tensor | None]:
    outputs = op.outputs if op.get_attr("training") else load().ops.marl_gru(*op.inputs, training=True)
    d_x, d_start, *d_weights = load().ops.marl_gru_gradient(*op.inputs, *outputs, d_states)
    return _shaped([d_x, d_start, None, *d_weights], op.inputs)


tf.no_gradient("MarlDiscountedSum")


def _shaped(gradients: list[Tensor | None], inputs: Sequence[Tensor]) -> list[Tensor | None]:
    for gradient, given in zip(gradients, inputs, strict=True):
        if gradient is not None:
            gradient.set_shape(given.shape)
    return gradients
