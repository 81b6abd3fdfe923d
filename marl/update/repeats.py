"""Loops and conditions inside the compiled update, around work that reports numbers by name."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.update.metrics import summary

Job = Callable[[Tensors], tuple[Tensors, Tensors]]
_State = tuple[Tensor, Tensor, Tensors]  # of `in_random_order`: the count, the numbers so far, and the arrays
_BRANCHES = 10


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


def in_random_order(jobs: Sequence[Job], handed: Tensors, seed: Tensor) -> Tensors:
    """Run each job once, and give the means of the numbers that they all report.

    A job takes the arrays that the one before it `handed` on, and gives its numbers and the new arrays.
    """
    order = tf.argsort(tf.random.stateless_uniform([len(jobs)], seed))
    names: list[str] = []

    def run(job: Job, state: _State) -> _State:
        i, history, before = state
        numbers, after = job(before)
        names[:] = numbers
        after = {key: tf.ensure_shape(after[key], x.shape) for key, x in before.items()}
        return i, history.write(i, tf.stack(list(numbers.values()))), after

    def step(i: Tensor, history: Tensor, before: Tensors) -> _State:
        _, history, after = _run_one([partial(run, job) for job in jobs], order[i], (i, history, before))
        return i + 1, history, after

    start = (tf.constant(0), tf.TensorArray(tf.float32, len(jobs)), handed)
    _, history, _ = tf.while_loop(lambda i, *_: i < len(jobs), step, start, parallel_iterations=1)
    return dict(zip(names, tf.unstack(tf.reduce_mean(history.stack(), 0), len(names)), strict=True))


def _run_one(jobs: Sequence[Callable[[_State], _State]], chosen: Tensor, state: _State) -> _State:
    """Run the `chosen` job, which nested conditions find.

    `tf.switch_case` would give every branch the variables of all the others, and so trace in quadratic time.
    """
    if len(jobs) == 1:
        return jobs[0](state)
    size = math.ceil(len(jobs) / _BRANCHES)
    for start in range(0, len(jobs), size):
        run = partial(_run_one, jobs[start : start + size], chosen - start, state)
        state = tf.cond(chosen // size == start // size, run, lambda kept=state: kept)
    return state
