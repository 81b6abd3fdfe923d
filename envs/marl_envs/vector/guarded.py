"""Envs whose calls have a time limit, and whose copies are rebuilt one by one when they fail."""

from __future__ import annotations

import faulthandler
import signal
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from marl_envs.batched import BatchedEnv, Step
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError
from marl_envs.fields import gathered
from marl_envs.spec import Arrays, allocate
from marl_envs.vector.serial import SerialEnvs

_GRACE_SECONDS = 3.0


class FailedEpisode(dict[str, float]):
    """Stands for the metrics of an episode whose env failed. `message` says how."""

    message = ""


class _Overdue(BaseException):
    """Interrupts a call. It is no `Exception`, so that an env's own retry loop does not swallow it."""


class Deadline:
    """A limit of `config.timeout` seconds on calls to an env.

    An alarm signal interrupts the call. Native code may never let Python handle that signal, so a process
    that sets `expendable`, as an env worker does, exits instead a little later.
    """

    expendable = False

    def __init__(self, config: EnvConfig) -> None:
        self._seconds = config.timeout
        self._name = config.name

    @contextmanager
    def __call__(self, what: str, calls: int = 1) -> Iterator[None]:
        """Time out the block, allowing for `calls` calls to the env. `what` names it, as in "step()"."""
        if not self._seconds or not _has_alarm():
            yield
            return
        seconds = self._seconds * calls
        before = signal.signal(signal.SIGALRM, _interrupt)
        try:
            try:
                if self.expendable:
                    faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=2)
                signal.setitimer(signal.ITIMER_REAL, seconds, _GRACE_SECONDS)
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, before or signal.SIG_DFL)
                if self.expendable:
                    faulthandler.cancel_dump_traceback_later()
        except _Overdue as error:
            place = "".join(traceback.format_tb(error.__traceback__)[:-1][-3:]).rstrip()
            raise EnvError(
                f"The env '{self._name}' hangs: {what} took over {seconds:g} s. If it is only slow, raise "
                f"env_timeout. It was here:\n\n{place}"
            ) from None


class GuardedEnvs(BatchedEnv):
    """Wraps a batch of envs, and applies its config's `timeout` and `replace_failed`.

    Ordinary envs are called one copy at a time, so that each call has a deadline of its own and a failure
    costs one episode. That episode ends as truncated, with a `FailedEpisode` for its metrics.

    Args:
        build: Makes a batch of so many copies.
        config: The env's settings.
        num_envs: The number of copies.
    """

    def __init__(self, build: Callable[[int], BatchedEnv], config: EnvConfig, num_envs: int) -> None:
        super().__init__(num_envs)
        self._build = build
        self._replace_failed = config.replace_failed
        self._deadline = Deadline(config)
        with self._deadline("building it", num_envs):
            self._batch: Any = build(num_envs)
        self.spec = self._batch.spec
        self._seeds = np.zeros(num_envs, np.int64)
        self._failed: set[int] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start an episode in each of `rows [R]`, in a new copy where the last one failed."""
        self._seeds[rows] = seeds
        if not self._one_by_one(rows):
            with self._deadline("reset()"):
                return self._batch.reset(rows, seeds)
        return _joined([self._reset_one(rows[at : at + 1]) for at in range(len(rows))])

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]` with `actions [R, ...]`."""
        if not self._one_by_one(rows):
            with self._deadline("step()"):
                return self._batch.step(rows, actions)
        steps = [
            self._step_one(rows[at : at + 1], {key: array[at : at + 1] for key, array in actions.items()})
            for at in range(len(rows))
        ]
        names = ("rewards", "terminated", "truncated", "paid")
        return Step(
            _joined([step.observation for step in steps]),
            **_joined([{name: getattr(step, name) for name in names} for step in steps]),
            metrics={at: step.metrics[0] for at, step in enumerate(steps) if step.metrics},
            fields=gathered(enumerate(step.fields for step in steps), len(rows)),
        )

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as `[H, W, 3]`, or return None if it cannot render."""
        with self._deadline("render()"):
            return self._batch.render(row)

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Return the raw observations of env `row`'s acting agents, if it has any."""
        return self._batch.own_observations(row)

    def own_infos(self, row: int) -> Mapping[Any, Any] | None:
        """Return the latest raw infos of env `row`, if it has any."""
        return self._batch.own_infos(row)

    def close(self) -> None:
        """Close every copy, as far as that is still possible."""
        with suppress(Exception), self._deadline("close()", self.num_envs):
            self._batch.close()

    def _one_by_one(self, rows: np.ndarray) -> bool:
        return isinstance(self._batch, SerialEnvs) and len(rows) > 0

    def _reset_one(self, rows: np.ndarray) -> Arrays:
        row = int(rows[0])
        if row in self._failed:
            with suppress(Exception), self._deadline("close()"):
                self._batch.adapters[row].close()
            with self._deadline("building it"):
                new: Any = self._build(1)
            self._batch.adapters[row] = new.adapters[0]
            self._failed.remove(row)
        with self._deadline(f"reset(seed={self._seeds[row]})"):
            return self._batch.reset(rows, self._seeds[rows])

    def _step_one(self, rows: np.ndarray, actions: Arrays) -> Step:
        try:
            with self._deadline(f"step(), in the episode with seed {self._seeds[rows[0]]},"):
                return self._batch.step(rows, actions)
        except EnvError as error:
            if not self._replace_failed:
                raise
            self._failed.add(int(rows[0]))
            failed = FailedEpisode()
            failed.message = str(error)
        nothing = np.zeros((1, self.spec.n_agents))
        blank = allocate(self.spec.observation_layout(), 1)
        return Step(blank, nothing, np.array([False]), np.array([True]), nothing.astype(bool), {0: failed})


def _joined(parts: list[Arrays]) -> Arrays:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _interrupt(number: int, frame: object) -> None:
    raise _Overdue


def _has_alarm() -> bool:
    if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
        return True
    warnings.warn(
        "env_timeout has no effect on Windows, nor on envs outside a process's main thread.", stacklevel=1
    )
    return False
