"""Lay the steps of a padded batch out as plain rows, one time step after another."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import Tensor


class Packing:
    """Maps `[B, T, ...]` to `[R, ...]` and back.

    A tight packing drops the padding. Its sequences are sorted longest first, so the `sizes[t]` that
    reach time t are always the first ones. A loose packing keeps every step, so that its shapes follow
    from the batch's, as XLA needs.
    """

    def __init__(self, lengths: Tensor, steps: Tensor, tight: bool) -> None:
        self.tight = tight
        self.steps = steps
        self.size = tf.shape(lengths)[0]
        self._lengths = lengths
        self._is_single = isinstance(steps, int) and steps == 1 and not tight
        if tight:
            self._order = tf.math.top_k(lengths, self.size).indices
            present = tf.range(steps)[:, None] < tf.gather(lengths, self._order)
            self.sizes = tf.reduce_sum(tf.cast(present, tf.int32), axis=1)[: tf.reduce_max(lengths)]
            self._places = tf.cast(tf.where(present), tf.int32)
            self._sources = tf.stack([tf.gather(self._order, self._places[:, 1]), self._places[:, 0]], axis=1)

    def present(self) -> Tensor:
        """Return a mask `[B, T]` that is true where there is no padding."""
        return tf.range(self.steps) < self._lengths[:, None]

    def real_rows(self) -> Tensor:
        """Return a mask `[R]` that is true for each packed row that is not padding."""
        return self.pack(self.present())

    def pack(self, x: Tensor) -> Tensor:
        if self.tight:
            return tf.gather_nd(x, self._sources)
        if self._is_single:
            return tf.squeeze(x, 1) if x.shape[1] == 1 else x[:, 0]
        return self._from_time_major(_swap(x[:, : self.steps]))

    def unpack(self, x: Tensor) -> Tensor:
        """Unpack `[R, ...]` to `[B, T, ...]`. A tight packing puts zeros on the padding."""
        if self.tight:
            return _scatter(x, self._sources, self.size, self.steps)
        return tf.expand_dims(x, 1) if self._is_single else _swap(self._to_time_major(x))

    def first(self, x: Tensor) -> Tensor:
        """Reorder `x [B, ...]` to match the packed sequences."""
        return tf.gather(x, self._order) if self.tight else x

    def scan(self, recurrence: Callable[[Tensor, Tensor], Tensor], x: Tensor, start: Tensor) -> Tensor:
        """Run a time-major `recurrence` over packed `x [R, N, D]` from `start [B, N, S]`, to `[R, N, H]`."""
        agents = x.shape[1]
        sequences = tf.reshape(self._to_time_major(x), [self.steps, self.size * agents, x.shape[2]])
        outputs = recurrence(sequences, tf.reshape(start, [self.size * agents, start.shape[2]]))
        return self._from_time_major(tf.reshape(outputs, [self.steps, self.size, agents, outputs.shape[2]]))

    def _to_time_major(self, x: Tensor) -> Tensor:
        """Unpack `[R, ...]` to `[T, B, ...]`, in the order of the packed sequences."""
        if self.tight:
            return _scatter(x, self._places, self.steps, self.size)
        return tf.reshape(x, [self.steps, self.size, *x.shape[1:]])

    def _from_time_major(self, x: Tensor) -> Tensor:
        if self.tight:
            return tf.gather_nd(x, self._places)
        return tf.reshape(x, [self.steps * self.size, *x.shape[2:]])


def _swap(x: Tensor) -> Tensor:
    return tf.transpose(x, [1, 0, *range(2, x.shape.rank)])


def _scatter(x: Tensor, places: Tensor, first: Tensor, second: Tensor) -> Tensor:
    flat = tf.math.unsorted_segment_sum(x, places[:, 0] * second + places[:, 1], first * second)
    return tf.reshape(flat, [first, second, *x.shape[1:]])
