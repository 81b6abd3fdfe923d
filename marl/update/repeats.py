"""Loops and conditions inside the compiled update, around work that reports numbers by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.update.metrics import summary


def repeated(work: Callable[[Tensor], tuple[Tensors, Tensor]], count: Tensor) -> tuple[Tensors, Tensor]:
    """Do `work(i)` so many times. Gives the `summary` of its numbers, and its vectors joined."""
    names: list[str] = []

    def step(i: Tensor, history: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        numbers, vector = work(i)
        names[:] = numbers
        return i + 1, history.write(i, tf.stack(list(numbers.values()))), vectors.write(i, vector)

    arrays = [tf.TensorArray(tf.float32, count, element_shape=[None], infer_shape=False) for _ in range(2)]
    _, history, vectors = tf.while_loop(lambda i, *_: i < count, step, (0, *arrays), parallel_iterations=1)
    return summary(names, history.stack()), vectors.concat()


def when_due(iterations: Tensor, every: int, work: Callable[[], Tensors | None]) -> Tensors:
    """Do `work` if `every` divides `iterations`. Gives its numbers, or else zeros in their place."""
    if every == 1:
        return work() or {}
    names: list[str] = []

    def do() -> Tensors:
        numbers = work() or {}
        names[:] = numbers
        return numbers

    return tf.cond(iterations % every == 0, do, lambda: dict.fromkeys(names, 0.0))


def in_random_order(jobs: Sequence[Callable[[], Tensors]], seed: Tensor) -> Tensors:
    """Run each job once, and give the means of the numbers that they all report."""
    order = tf.argsort(tf.random.stateless_uniform([len(jobs)], seed))
    names: list[str] = []

    def stacked(job: Callable[[], Tensors]) -> Tensor:
        numbers = job()
        names[:] = numbers
        return tf.stack(list(numbers.values()))

    def step(i: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        return i + 1, history.write(i, tf.switch_case(order[i], [partial(stacked, job) for job in jobs]))

    start = 0, tf.TensorArray(tf.float32, len(jobs))
    _, history = tf.while_loop(lambda i, _: i < len(jobs), step, start, parallel_iterations=1)
    return dict(zip(names, tf.unstack(tf.reduce_mean(history.stack(), 0), len(names)), strict=True))
