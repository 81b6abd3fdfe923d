"""Decides whether envs step in this process or in workers, and puts them there."""

from __future__ import annotations

import os
import time

import numpy as np

from marl_envs.batched import BatchedEnv
from marl_envs.codec.actions import random_actions
from marl_envs.errors import EnvError, InputError
from marl_envs.vector.pool import WorkerPool, pack
from marl_envs.vector.stack import Stack
from marl_envs.vector.tasks import mixed

_LEAST_STEP_SECONDS = 50e-6  # below this, an env costs little more than passing its arrays on
_LEAST_SHARE_SECONDS = 400e-6  # the work in one step that repays waking a worker
_MOST_WORKERS = 16


def place(stack: Stack, num_envs: int, workers: int | None) -> tuple[BatchedEnv, int]:
    """Build a batch of `num_envs` envs, and return it with its number of workers. None picks that number."""
    config = stack.config
    if config.isolate and config.tasks:  # no process may hold a copy for each task
        tasks = config.each_task()
        return mixed(config, lambda task: place(Stack(tasks[task]), num_envs, workers)[0]), num_envs
    if config.isolate:
        payload = pack(stack.portable_config(), by_value=True)
        return WorkerPool(payload, None, num_envs, num_envs), num_envs
    if workers == 0 or (workers is None and stack.batched):
        return stack.build(num_envs), 0
    first = stack.build(1)
    try:
        count = _choose_count(first, num_envs) if workers is None else min(workers, num_envs)
    finally:
        first.close()
    if config.timeout:
        count = max(count, 1)  # a call that is stuck in native code ends only with its process
    if count:
        try:
            payload = pack(stack.portable_config(), by_value=workers is not None)
            return WorkerPool(payload, first.spec, num_envs, count, stack.specs), count
        except InputError:
            if workers is not None:
                raise
    return stack.build(num_envs), 0


def _choose_count(env: BatchedEnv, num_envs: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores < 2 or num_envs < 2:
        return 0
    seconds = _step_seconds(env)
    if seconds < _LEAST_STEP_SECONDS:
        return 0
    worthwhile = int(seconds * num_envs / _LEAST_SHARE_SECONDS)
    return min(max(cores - 1, 2), worthwhile, num_envs, _MOST_WORKERS) if worthwhile > 1 else 0


def _step_seconds(env: BatchedEnv) -> float:
    """Measure the median time of a few random steps of one env, less the fixed cost of a call."""
    row = np.zeros(1, np.intp)
    rng = np.random.default_rng(0)
    times: list[float] = []
    try:
        observation = env.reset(row, row)
        while len(times) < 20 and sum(times) < 0.1:
            actions = random_actions(env.spec, observation, rng)
            nothing = {key: array[:0] for key, array in actions.items()}
            start = time.perf_counter()
            env.step(row[:0], nothing)
            middle = time.perf_counter()
            step = env.step(row, actions)
            times.append((time.perf_counter() - middle) - (middle - start))
            observation = env.reset(row, row) if step.terminated[0] or step.truncated[0] else step.observation
    except EnvError:
        return 0.0  # the run itself reports the fault, if it meets it
    return float(np.median(times))
