"""The backends on which an update can run. They share their weights, and agree up to rounding."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors, once, trim
from marl.kernels import entities, lstm, scans, splitting
from marl.kernels.categorical import log_prob_and_entropy
from marl.kernels.compiled import on_gpu
from marl.kernels.gru import GRUWeights, fused_gru, gru_step, scanned_gru
from marl.kernels.native import layers, library, ops
from marl.kernels.packing import Packing
from marl.kernels.parts import Lookup, product_by_parts, side_by_side, widths_to_write
from marl.runtime.private import sublayers

log = logging.getLogger("marl")

_WIDE = 32


@dataclass(frozen=True)
class Backend:
    """Plain ops over padded sequences, which run anywhere. Exports use this form too.

    Attributes:
        splits: The parts of a batch whose gradients are computed at the same time.
        longest: The most steps that a sequence can have.
    """

    name: ClassVar[str] = "plain"
    skips_padding: ClassVar[bool] = False

    splits: int = 1
    longest: int = 1

    def packing(self, batch: Tensors) -> Packing:
        """Lay out a batch's real steps, with the observation after each sequence's last if it holds that."""
        mask = batch["mask"]
        steps = batch["alive"].shape[1] or tf.shape(batch["alive"])[1]
        final = steps - (mask.shape[1] or tf.shape(mask)[1])
        lengths = tf.reduce_sum(tf.cast(mask, tf.int32), axis=1) + final
        has_padding = mask.shape[1] != 1
        return Packing(lengths, steps, tight=self.skips_padding and has_padding)

    def dense(self, x: Tensor, layer: Any, norm: Any, activation: Any) -> Tensor:
        """Apply a Keras dense layer to `x [..., D]`, then the layer norm if any, then the activation."""
        return activation(layer(x) if norm is None else norm(layer(x)))

    def dense_over_parts(
        self, parts: Sequence[Tensor | Lookup], layer: Any, norm: Any, activation: Any
    ) -> Tensor:
        """Apply `dense` to the concatenated parts. A wide `Lookup` or `Joint` is never written out."""
        if max(widths_to_write(parts), default=0) <= _WIDE:
            return self.dense(side_by_side(parts), layer, norm, activation)
        total = product_by_parts(parts, layer)
        return activation(total if norm is None else norm(total))

    def dense_by_list(self, x: Tensor, kernel: Tensor, biases: Tensor, activation: Any) -> Tensor:
        """Map entities `x [..., K, F]` by a `kernel`, their list's `biases [..., H]` and the activation."""
        return activation(x @ kernel + biases[..., None, :])

    def presence(self, x: Tensor) -> Tensor:
        """Give `[...]`: 0 for the entities `x [..., F]` that are all zeros, and 1 for the others."""
        return entities.presence(x)

    def pool(self, x: Tensor, present: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
        """Give weighted means `[..., heads * D]` of `x [..., K, D]`, and the weights `[..., heads, K]`."""
        return entities.pool(x, present, kernel)

    def standardise(self, x: Tensor, mean: Tensor, factor: Tensor, bound: Tensor, picks: Tensor) -> Tensor:
        """Compute `(x - mean) * factor` for `x [R, D]`, clipped to `±bound`.

        `mean`, `factor` and `bound` are tables `[K, D]`, and `picks [R]` indexes them for each row.
        """
        x = (x - tf.gather(mean, picks)) * tf.gather(factor, picks)
        bound = tf.gather(bound, picks)
        return tf.maximum(tf.minimum(x, bound), -bound)

    def moments(self, x: Tensor, weight: Tensor) -> list[Tensor]:
        """Compute the total weight, mean and variance over the first axis of `x`, in double precision."""
        x = tf.cast(x, tf.float64)
        weight = tf.broadcast_to(tf.cast(weight, tf.float64), tf.shape(x))
        count = tf.reduce_sum(weight, 0)
        mean = tf.math.divide_no_nan(tf.reduce_sum(weight * x, 0), count)
        variance = tf.math.divide_no_nan(tf.reduce_sum(weight * tf.square(x - mean), 0), count)
        return [count, mean, variance]

    def categorical(self, logits: Tensor, legal: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the log-probability of `actions` and the entropy, under a softmax of the legal logits."""
        return log_prob_and_entropy(logits, legal, actions)

    def gru(self, x: Tensor, start: Tensor, weights: GRUWeights, packing: Packing, training: bool) -> Tensor:
        """Run a GRU over packed `x [R, N, D]` from `start [B, N, H]`, and return its states `[R, N, H]`."""
        return packing.scan(lambda x, start: scanned_gru(x, start, weights, training), x, start)

    def gru_step(self, x: Tensor, state: Tensor, weights: GRUWeights) -> Tensor:
        """Advance a GRU by one input `x [R, D]`, and return the new state `[R, H]`."""
        return gru_step(x, state, weights)

    def lstm(self, x: Tensor, start: Tensor, weights: lstm.LSTMWeights, packing: Packing) -> Tensor:
        """Run an LSTM as `gru` runs a GRU. `start [B, N, 2H]` holds the output and then the cell state."""
        return packing.scan(lambda x, start: lstm.scanned_lstm(x, start, weights), x, start)

    def discounted_sum(self, terms: Tensor, factors: Tensor) -> Tensor:
        """Solve `y[t] = terms[t] + factors[t] * y[t + 1]` along axis 1, without a gradient."""
        return scans.discounted_sum(terms, factors)

    def adopt(self, network: keras.layers.Layer) -> None:
        """Prepare a built network, which may be a user's, to make the most of this backend."""

    def gradients(self, of_part: splitting.Gradients, batch: Tensors) -> splitting.Result:
        """Sum `of_part` over the shards of a batch, each trimmed of the steps that are all padding."""
        return splitting.sum_over_parts(lambda part: of_part(_trimmed(part)), batch, self.splits)

    @property
    def outer(self) -> Backend:
        """The backend for what is not a gradient step: acting, statistics, and preparing fresh experience."""
        return self

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the backend of the layers that this thread calls."""
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


class Fused(Backend):
    """For CPUs: padding is skipped, and recurrent layers run on TensorFlow's fused cells."""

    name = "fused"
    skips_padding = True

    def gru(self, x: Tensor, start: Tensor, weights: GRUWeights, packing: Packing, training: bool) -> Tensor:
        if not packing.tight:
            return super().gru(x, start, weights, packing, training)
        agents, units = start.shape[1:]
        inputs = tf.reshape(x, [-1, x.shape[2]])
        start = tf.reshape(start, [-1, units])
        states = fused_gru(inputs, start, packing.sizes * agents, weights, training)
        return tf.reshape(states, [-1, agents, units])

    def lstm(self, x: Tensor, start: Tensor, weights: lstm.LSTMWeights, packing: Packing) -> Tensor:
        if not packing.tight:
            return super().lstm(x, start, weights, packing)
        return packing.scan(lambda x, start: lstm.fused_lstm(x, start, weights), x, start)


class Native(Fused):
    """For CPUs: our own C kernels, and `Fused` for what they do not cover."""

    name = "native"

    def dense(self, x: Tensor, layer: Any, norm: Any, activation: Any) -> Tensor:
        if not layers.covers(layer, x):
            return super().dense(x, layer, norm, activation)
        return layers.dense(x, layer, norm, activation)

    def dense_over_parts(
        self, parts: Sequence[Tensor | Lookup], layer: Any, norm: Any, activation: Any
    ) -> Tensor:
        tables = [tf.convert_to_tensor(part.table) for part in parts if isinstance(part, Lookup)]
        # The kernel takes the widest table as it is, and needs the other parts written out.
        written = sum(widths_to_write(parts)) - max((table.shape[1] for table in tables), default=0)
        if not (tables and len(parts) > 1 and written <= layer.units and layers.covers(layer, tables[0])):
            return super().dense_over_parts(parts, layer, norm, activation)
        return layers.dense_over_parts(parts, layer, norm, activation)

    def dense_by_list(self, x: Tensor, kernel: Tensor, biases: Tensor, activation: Any) -> Tensor:
        return layers.dense_by_list(x, kernel, biases, activation)

    def presence(self, x: Tensor) -> Tensor:
        return ops.presence(x)

    def pool(self, x: Tensor, present: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
        return ops.pool(x, present, kernel)

    def standardise(self, x: Tensor, mean: Tensor, factor: Tensor, bound: Tensor, picks: Tensor) -> Tensor:
        return ops.standardise(x, mean, factor, bound, picks)

    def moments(self, x: Tensor, weight: Tensor) -> list[Tensor]:
        if x.dtype != tf.float32 or x.shape.rank != 2:
            return super().moments(x, weight)
        return ops.moments(x, tf.cast(weight, tf.float32))

    def categorical(self, logits: Tensor, legal: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        return ops.categorical(logits, legal, actions)

    def gru(self, x: Tensor, start: Tensor, weights: GRUWeights, packing: Packing, training: bool) -> Tensor:
        sizes = packing.sizes if packing.tight else tf.fill([packing.steps], packing.size)
        return ops.gru(x, start, sizes * start.shape[1], weights, training)

    def gru_step(self, x: Tensor, state: Tensor, weights: GRUWeights) -> Tensor:
        return ops.gru(x, state, tf.shape(x)[:1], weights, training=False)

    def discounted_sum(self, terms: Tensor, factors: Tensor) -> Tensor:
        return ops.discounted_sum(terms, factors)

    def adopt(self, network: keras.layers.Layer) -> None:
        """Let the network's `keras.layers.Dense` run natively whenever this backend is active."""
        for layer in sublayers(network):
            if type(layer) is keras.layers.Dense and "call" not in vars(layer):
                layer.call = partial(_call_dense, layer)


class XLA(Backend):
    """The plain form, in which `update/xla.py` has XLA compile a whole loop of gradient steps."""

    name = "xla"

    @property
    def outer(self) -> Backend:
        return choose_backend("auto")  # since its shapes vary

    def gradients(self, of_part: splitting.Gradients, batch: Tensors) -> splitting.Result:
        return of_part(batch)


BACKENDS = {kind.name: kind for kind in (Backend, Fused, Native, XLA)}
_ACTIVE = ContextVar("backend", default=Backend())  # noqa: B039 (it is frozen)


def choose_backend(kernels: str, splits: int = 1, longest: int = 1) -> Backend:
    """Make the backend that the key `kernels` stands for on this machine's device."""
    if kernels in ("auto", "native"):
        kernels = "plain" if on_gpu() else "native"
    if kernels == "native" and not _native_loads():
        kernels = "fused"
    return BACKENDS[kernels](1 if on_gpu() or kernels == "xla" else splits, longest)


def active_backend() -> Backend:
    """Return the backend of the function that is being traced or run, and otherwise the plain one."""
    return _ACTIVE.get()


def packing_of(batch: Tensors) -> Packing:
    """Return the active backend's packing of a batch."""
    return once(batch, "packing", lambda: active_backend().packing(batch))


@cache
def _native_loads() -> bool:
    problem = library.why_unavailable()
    if problem:
        log.warning(
            f"The native kernels cannot load, so this run uses the slower `kernels: fused`. {problem}"
        )
    return not problem


def _call_dense(layer: keras.layers.Dense, inputs: Tensor, training: bool | None = None) -> Tensor:
    if isinstance(active_backend(), Native) and layers.covers(layer, inputs):
        return layers.dense(inputs, layer, None, layer.activation)
    return keras.layers.Dense.call(layer, inputs)


def _trimmed(batch: Tensors) -> Tensors:
    if batch["mask"].shape[1] == 1:
        return batch
    lengths = tf.reduce_sum(tf.cast(batch["mask"], tf.int32), axis=1)
    return trim(batch, tf.reduce_max(lengths))
