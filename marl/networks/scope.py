"""What a user's plug-ins can reach while one loss is computed: the run's progress, and the log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import keras
import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors


@dataclass
class Scope:
    """One computation of a loss.

    Attributes:
        progress: The share of the run that is done.
        counted: Gives true for the steps that `log` averages over. While it is None, nothing is logged.
    """

    progress: Tensor
    counted: Callable[[], Tensor] | None = None
    _logged: dict[str, list[Tensor]] = field(default_factory=lambda: defaultdict(list))

    def means(self) -> Tensors:
        """Return what was logged. A name that was logged several times gets the mean of those."""
        return {name: tf.add_n(values) / len(values) for name, values in self._logged.items()}


_SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)
_RECORD: ContextVar[dict[str, list[np.ndarray]] | None] = ContextVar("record", default=None)


@contextmanager
def opened(progress: Tensor) -> Iterator[Scope]:
    """Open a new scope for the layers that this thread calls."""
    scope = Scope(progress)
    token = _SCOPE.set(scope)
    try:
        yield scope
    finally:
        _SCOPE.reset(token)


@contextmanager
def counting(steps: Callable[[], Tensor] | None) -> Iterator[None]:
    """Let `log` average over the steps where `steps()` is true. With None it logs nothing."""
    scope = _SCOPE.get() or Scope(1.0)
    before = scope.counted
    scope.counted = steps
    try:
        yield
    finally:
        scope.counted = before


@contextmanager
def recording() -> Iterator[dict[str, list[np.ndarray]]]:
    """Collect, by name, the whole of each tensor that is logged or shown while layers run eagerly."""
    record: dict[str, list[np.ndarray]] = defaultdict(list)
    token = _RECORD.set(record)
    try:
        yield record
    finally:
        _RECORD.reset(token)


def show(name: str, x: Tensor) -> None:
    """Add `x` to the record, if one is being made."""
    record = _RECORD.get()
    if record is not None and tf.executing_eagerly():
        record[name].append(np.asarray(x, np.float32))


def progress() -> Tensor:
    """Return the share of the run that is done. Outside an update it is 1."""
    scope = _SCOPE.get()
    return tf.convert_to_tensor(scope.progress if scope else 1.0)


def log(name: str, x: Tensor, by_step: bool = False) -> None:
    """Log the mean of `x`, without the padding if its leading axes are the batch's.

    With `by_step`, its second axis is time, and may have a final step that does not count.
    """
    show(name, x)
    scope = _SCOPE.get()
    if scope is None or scope.counted is None:
        return
    x = tf.stop_gradient(tf.cast(x, tf.float32))
    counted = tf.cast(scope.counted(), tf.float32)
    if not follows_batch(x, counted) or (by_step and not _has_steps(x, counted)):
        scope._logged[name].append(tf.reduce_mean(x))
        return
    if by_step and x.shape.rank > 1:
        x = x[:, : tf.shape(counted)[1]]
    fits = tf.size(x) % tf.size(counted) == 0
    rows = tf.where(fits, tf.size(counted), 1)
    weights = tf.where(fits, tf.reshape(counted, [-1]), 1.0)[:rows]
    total = tf.reduce_sum(tf.math.multiply_no_nan(tf.reduce_mean(tf.reshape(x, [rows, -1]), 1), weights))
    scope._logged[name].append(tf.math.divide_no_nan(total, tf.reduce_sum(weights)))


def follows_batch(x: Tensor, steps: Tensor) -> bool:
    """Say whether the first axis of `x` grows with that of `steps`, as that of a weight does not."""
    if not x.shape.rank:
        return False
    return x.shape[0] is None or (steps.shape[0] is not None and x.shape[0] % steps.shape[0] == 0)


def _has_steps(x: Tensor, steps: Tensor) -> bool:
    """Say whether `x` can be `[B]` or `[B, T, ...]`, with up to one step more than `steps [B, T]`."""
    if x.shape[0] not in (None, steps.shape[0]):
        return False
    return x.shape.rank == 1 or x.shape[1] is None or x.shape[1] <= (steps.shape[1] or 1) + 1


class Logging(keras.layers.Layer):
    """A layer that can add numbers to the run's metrics."""

    is_target = False  # whether it belongs to a target network, which logs nothing

    def log(self, name: str, x: Tensor) -> None:
        """Add the mean of `x` to `metrics.jsonl` under `name`. Padding and other copies are left out."""
        if not self.is_target:
            log(name, x)

    def show(self, name: str, x: Tensor) -> None:
        """Add `x` to a trace of an episode, as `log` does too, but nothing to `metrics.jsonl`."""
        show(name, x)
