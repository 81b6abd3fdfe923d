"""Run a call's gradient steps as one program that XLA compiles, with its loop, optimizers and target sync.

XLA compiles anew for each shape, which takes seconds. So minibatches are padded to one size, and go in in
chunks of a fixed number.
"""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from marl.batch import PER_SEQUENCE, Tensor, Tensors, is_observed
from marl.config.common import Config
from marl.kernels.backend import Backend
from marl.update.metrics import summary
from marl.update.minibatches import Minibatches

_MOST_IN_A_CHUNK = 50
Update = Callable[[Tensors, Tensor], tuple[Tensors, Tensor]]  # a minibatch and a rate to metrics and errors


def compiled_loop(
    update: Update, minibatches: Minibatches, rates: Tensor, config: Config, backend: Backend
) -> tuple[Tensors, Tensor]:
    """Call `update` on each minibatch and its rate. Give the metrics' `summary`, and all errors."""
    plan = config.epoch_plan
    chunk = min(_MOST_IN_A_CHUNK, plan.epochs * plan.minibatches) if plan else _MOST_IN_A_CHUNK
    count = minibatches.count
    size = _padded_size(minibatches, config)
    names: list[str] = []

    @tf.function(jit_compile=True, autograph=False)
    def run_chunk(stacked: Tensors, rates: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
        def step(i: Tensor, history: Tensor, errors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            with backend.active():
                own = 0 if minibatches.is_whole else i
                metrics, own_errors = update({key: x[own] for key, x in stacked.items()}, rates[i])
            names[:] = metrics
            return i + 1, history.write(i, tf.stack(list(metrics.values()))), errors.write(i, own_errors)

        start = (0, tf.TensorArray(tf.float32, chunk), tf.TensorArray(tf.float32, chunk))
        _, history, errors = tf.while_loop(lambda i, *_: i < used, step, start)
        return history.stack(), errors.stack()

    def next_chunk(i: Tensor, history: Tensor, errors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        used = tf.minimum(chunk, count - i * chunk)
        indices = i * chunk + tf.minimum(tf.range(chunk), used - 1)
        distinct = indices[:1] if minibatches.is_whole else indices
        stacked = _with_steps(minibatches.stacked(distinct, size), backend.longest)
        own_history, own_errors = run_chunk(stacked, tf.gather(rates, indices), used)
        own_errors = tf.reshape(own_errors[:used], [-1])
        return i + 1, history.write(i, own_history[:used]), errors.write(i, own_errors)

    chunks = (count + chunk - 1) // chunk
    arrays = [tf.TensorArray(tf.float32, chunks, infer_shape=False) for _ in range(2)]
    _, history, errors = tf.while_loop(
        lambda i, *_: i < chunks, next_chunk, (0, *arrays), parallel_iterations=1
    )
    return summary(names, tf.reshape(history.concat(), [-1, len(names)])), errors.concat()


def _padded_size(minibatches: Minibatches, config: Config) -> Tensor:
    """Give the number of sequences in a padded minibatch. Replay's all have `batch_size`."""
    largest = minibatches.largest
    plan = config.epoch_plan
    if plan is None:
        return largest
    # Single steps start from a full round's share, so that a short last round is not compiled for.
    least = -(-config.round_steps // plan.minibatches) if plan.by_step else 1
    sizes = tf.constant([least << i for i in range(31) if least << i < 2**31])
    return sizes[tf.reduce_sum(tf.cast(sizes < largest, tf.int32))]


def _with_steps(stacked: Tensors, longest: int) -> Tensors:
    """Pad the sequences in `[K, B, T, ...]` to `longest` steps, and state that length in their shapes."""
    if stacked["mask"].shape[2] == 1:
        return stacked
    padded = dict(stacked)
    for key in (key for key in stacked if key.rpartition(":")[2] not in PER_SEQUENCE):
        x = stacked[key]
        steps = longest + is_observed(key)
        x = tf.pad(x, [[0, 0], [0, 0], [0, steps - tf.shape(x)[2]]] + [[0, 0]] * (x.shape.rank - 3))
        padded[key] = tf.ensure_shape(x, [None, None, steps, *stacked[key].shape[3:]])
    return padded
