"""The native kernels as differentiable functions of float32 tensors."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.gru import GRUWeights
from marl.kernels.native.gradients import ACTIVATIONS
from marl.kernels.native.library import load


def dense(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor,
    activation: str = "linear",
    norm: tuple[Tensor, Tensor] | None = None,
    picks: Tensor = None,
) -> Tensor:
    """Compute `activation(layer_norm(x @ kernel + bias))`, of shape `[..., N]`.

    Args:
        x: The inputs, `[..., D]`.
        kernel: The weights, `[D, N]`.
        bias: The bias `[N]`, or a table `[K, N]` from which each row `picks` its own.
        activation: One of `ACTIVATIONS`.
        norm: The layer norm's scale and offset, each `[N]`. Without them there is none.
    """
    scale, offset = norm or [tf.constant([])] * 2
    picks = tf.constant([], tf.int32) if picks is None else picks
    y = load().ops.marl_dense(x, kernel, bias, scale, offset, picks, ACTIVATIONS.index(activation)).y
    y.set_shape([*x.shape[:-1], kernel.shape[1]])
    return y


def gru(x: Tensor, start: Tensor, sizes: Tensor, weights: GRUWeights, training: bool) -> Tensor:
    """Return a GRU's states `[..., H]` after each of the tightly packed inputs.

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


def standardise(x: Tensor, mean: Tensor, factor: Tensor, bound: Tensor, picks: Tensor) -> Tensor:
    """Compute `(x - mean) * factor` within `±bound`. Each row of `x [R, D]` `picks` from tables `[K, D]`."""
    y = load().ops.marl_standardise(x, mean, factor, bound, picks)
    y.set_shape(x.shape)
    return y


def moments(x: Tensor, weight: Tensor) -> list[Tensor]:
    """Return the total weight, mean and variance `[D]` of `x [R, D]`, with `weight [R, D]` or `[R, 1]`."""
    results = load().ops.marl_moments(x, weight)
    count, mean, deviation = (tf.cast(tf.ensure_shape(y, x.shape[1:]), tf.float64) for y in results)
    return [count, mean, tf.square(deviation)]


def categorical(logits: Tensor, legal: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the log-probability of `actions [...]` and the entropy, from the legal `logits [..., A]`."""
    log_prob, entropy = load().ops.marl_categorical(logits, legal, actions)
    log_prob.set_shape(logits.shape[:-1])
    entropy.set_shape(logits.shape[:-1])
    return log_prob, entropy


def presence(entities: Tensor) -> Tensor:
    """Give `[...]`: 0 for those of the `entities [..., F]` that are all zeros, and 1 for the others."""
    present = load().ops.marl_presence(entities)
    present.set_shape(entities.shape[:-1])
    return present


def pool(x: Tensor, present: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
    """Give the weighted means `[..., heads * D]` of `x [..., K, D]`, and the weights `[..., heads, K]`."""
    width, heads = kernel.shape
    means, weights = load().ops.marl_pool(x, present, tf.transpose(kernel))
    means.set_shape([*present.shape[:-1], heads * width])
    shape = tf.shape(present)
    weights = tf.reshape(weights, tf.concat([shape[:-1], [heads], shape[-1:]], 0))
    weights.set_shape([*present.shape[:-1], heads, present.shape[-1]])
    return means, weights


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
    """Clip the gradients, take one step of Adam and move the targets. Return their squared norms.

    Args:
        gradients: One for each of the `variables`, as are Adam's `momenta` and `squares`.
        rate: The learning rate, times the bias correction `√(1 − beta2ⁿ) / (1 − beta1ⁿ)` of step n.
        clip: The greatest norm of all gradients together, or 0 for any.
        targets: Copies of the variables, which move the share `tau` of the way to their new values.
    """
    handles = [[variable.handle for variable in group] for group in (variables, momenta, squares, targets)]
    settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "clip": clip}
    squares_before = load().ops.marl_adam(rate, tau, gradients, *handles, **settings)
    squares_before.set_shape([len(gradients)])
    return squares_before
