"""The gradients of the native ops. Importing this module registers them with TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.categorical import log_prob_and_entropy
from marl.kernels.entities import pool
from marl.kernels.native.library import load

ACTIVATIONS = ("linear", "relu", "tanh", "sigmoid", "elu")  # in the order of `Activation` in kernels.h


@tf.RegisterGradient("MarlDense")
def _dense_gradient(op: tf.Operation, d_y: Tensor, *_: Any) -> list[Tensor | None]:
    unwanted = getattr(op, "skip_input_indices", None) or ()  # what the tape does not watch
    gradients = load().ops.marl_dense_gradient(
        *op.inputs,
        *op.outputs,
        d_y,
        activation=op.get_attr("activation"),
        input_gradient=0 not in unwanted,
        kernel_gradient=1 not in unwanted,
    )
    return _shaped([None if i in unwanted else d for i, d in enumerate(gradients)] + [None], op.inputs)


@tf.RegisterGradient("MarlDenseGradient")
def _dense_second_gradient(op: tf.Operation, *d_gradients: Tensor) -> list[Tensor | None]:
    """Differentiate the dense gradient, as a gradient penalty needs. That is rare, so it uses plain ops."""
    inputs = list(op.inputs[:5])
    picks = op.inputs[5]
    d_y = op.inputs[-1]
    activation = keras.activations.get(ACTIVATIONS[op.get_attr("activation")])
    with tf.GradientTape() as outer:
        outer.watch([*inputs, d_y])
        with tf.GradientTape() as inner:
            inner.watch(inputs)
            x, kernel, bias, scale, offset = inputs
            y = tf.tensordot(x, kernel, 1) + (tf.gather(bias, picks) if bias.shape.rank == 2 else bias)
            if scale.shape[0]:
                y = tf.nn.batch_normalization(y, *tf.nn.moments(y, -1, keepdims=True), offset, scale, 1e-5)
            y = activation(y)
        gradients = inner.gradient(y, inputs, d_y, unconnected_gradients="zero")
        wanted = [op.get_attr("input_gradient"), op.get_attr("kernel_gradient"), True, True, True]
        pairs = compress(zip(gradients, d_gradients, strict=True), wanted)
        total = tf.add_n([tf.reduce_sum(gradient * d) for gradient, d in pairs])
    *d_inputs, d_d_y = outer.gradient(total, [*inputs, d_y])
    return [*d_inputs, None, None, None, None, d_d_y]


@tf.RegisterGradient("MarlGru")
def _gru_gradient(op: tf.Operation, d_states: Tensor, *_: Any) -> list[Tensor | None]:
    outputs = op.outputs if op.get_attr("training") else load().ops.marl_gru(*op.inputs, training=True)
    d_x, d_start, *d_weights = load().ops.marl_gru_gradient(*op.inputs, *outputs, d_states)
    return _shaped([d_x, d_start, None, *d_weights], op.inputs)


@tf.RegisterGradient("MarlStandardise")
def _standardise_gradient(op: tf.Operation, d_y: Tensor) -> list[Tensor | None]:
    """Differentiate `standardise` in plain ops, since only a check asks for an observation's gradient."""
    _, _, factor, bound, picks = op.inputs
    uncut = tf.cast(tf.abs(op.outputs[0]) < tf.gather(bound, picks), tf.float32)
    return [d_y * uncut * tf.gather(factor, picks), None, None, None, None]


@tf.RegisterGradient("MarlCategorical")
def _categorical_gradient(op: tf.Operation, d_log_prob: Tensor, d_entropy: Tensor) -> list[Tensor | None]:
    d_logits = load().ops.marl_categorical_gradient(*op.inputs, d_log_prob, d_entropy)
    return _shaped([d_logits, None, None], op.inputs)


@tf.RegisterGradient("MarlCategoricalGradient")
def _categorical_second_gradient(op: tf.Operation, d_d_logits: Tensor) -> list[Tensor | None]:
    logits, legal, actions, *d_outputs = op.inputs
    with tf.GradientTape() as outer:
        outer.watch([logits, *d_outputs])
        with tf.GradientTape() as inner:
            inner.watch(logits)
            outputs = log_prob_and_entropy(logits, legal, actions)
        d_logits = inner.gradient(outputs, logits, d_outputs)
    d_logits, *d_d_outputs = outer.gradient(d_logits, [logits, *d_outputs], d_d_logits)
    return [d_logits, None, None, *d_d_outputs]


@tf.RegisterGradient("MarlPool")
def _pool_gradient(op: tf.Operation, d_means: Tensor, d_weights: Tensor) -> list[Tensor | None]:
    d_x, d_queries = load().ops.marl_pool_gradient(*op.inputs, op.outputs[1], d_means, d_weights)
    return _shaped([d_x, None, d_queries], op.inputs)


@tf.RegisterGradient("MarlPoolGradient")
def _pool_second_gradient(op: tf.Operation, *d_gradients: Tensor) -> list[Tensor | None]:
    x, present, queries, _, d_means, d_weights = op.inputs
    with tf.GradientTape() as outer:
        outer.watch([x, queries, d_means, d_weights])
        with tf.GradientTape() as inner:
            inner.watch([x, queries])
            means, weights = pool(x, present, tf.transpose(queries))
            weights = tf.reshape(weights, tf.shape(d_weights))
        gradients = inner.gradient([means, weights], [x, queries], [d_means, d_weights])
    d_x, d_queries, *d_d_outputs = outer.gradient(gradients, [x, queries, d_means, d_weights], [*d_gradients])
    return [d_x, None, d_queries, None, *d_d_outputs]


tf.no_gradient("MarlDiscountedSum")
tf.no_gradient("MarlMoments")
tf.no_gradient("MarlPresence")


def _shaped(gradients: list[Tensor | None], inputs: Sequence[Tensor]) -> list[Tensor | None]:
    for gradient, given in zip(gradients, inputs, strict=True):
        if gradient is not None:
            gradient.set_shape(given.shape)
    return gradients
