"""Functions that watch a run's metrics, and may stop it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

import numpy as np

from marl.errors import InputError

Callback = Callable[[dict[str, float]], object]

_PATIENCE = 3.3  # times its seconds, for which a deadline waits for the first update


class Watcher:
    """A callback of our own that ignores the rows, and acts between rounds. It may raise `Stopped` there."""

    def __init__(self, between_rounds: Callable[[], None]) -> None:
        self.between_rounds = between_rounds

    def __call__(self, row: dict[str, float]) -> None:
        pass


class Deadline:
    """Pauses a run between rounds, after `seconds` from now or before it reaches `steps`, and times it.

    Args:
        budget: The seconds that the whole run has left, if its steps are only a guess.
        counts_start: Whether the time up to the first update is part of `seconds`.

    Attributes:
        is_over: Whether it has paused the run.
        start_seconds: How long the run took to get going.
        speed: Its steps a second, after its first update.
        evaluation_seconds: How long the evaluation at the pause took.
    """

    def __init__(
        self, seconds: float, steps: float, budget: float | None = None, counts_start: bool = True
    ) -> None:
        self._began = time.time()  # it may be sent to another process
        self._seconds = seconds
        self._steps = steps
        self._budget = budget
        self._counts_start = counts_start
        self._first_updates: int | None = None
        self._is_traced = False
        self._mark = 0.0, 0  # the time and the step from which the speed counts
        self._paused_at = 0.0
        self.is_over = False
        self.start_seconds = 0.0
        self.speed = 0.0
        self.evaluation_seconds = 0.0

    def seconds_left(self) -> float | None:
        """Give what is left of the `budget`, if there is one."""
        return None if self._budget is None else max(self._began + self._budget - time.time(), 0.0)

    def pauses(self, step: int, round_steps: int, updates: int) -> bool:
        """Tell whether the run is to pause at `step`, before its next round."""
        now = time.time()
        if self._first_updates is None:
            self._first_updates = updates
            self._mark = now, step
            self.start_seconds = now - self._began
            return False
        since, first = self._mark
        if step > first:
            self.speed = (step - first) / max(now - since, 1e-6)
        allowed = self._seconds if self._is_traced else _PATIENCE * self._seconds
        is_late = step > first and now > self._began + allowed
        if not self._is_traced and updates > self._first_updates:  # which was slow, so count from here
            self._is_traced = True
            self._mark = now, step
            if not self._counts_start:
                self._began = now
        self.is_over = is_late or step + round_steps >= self._steps
        self._paused_at = now
        return self.is_over

    def __call__(self, row: dict[str, float]) -> None:
        if self.is_over:
            self.evaluation_seconds = time.time() - self._paused_at


def checked(callbacks: Iterable[Callback]) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else None
    if listed is None or not all(map(callable, listed)):
        raise InputError(
            "callbacks must be a list of functions that take a row of metrics, such as callbacks=[print]."
        )
    return listed


def ask_to_stop(callbacks: list[Callback], row: dict[str, float]) -> bool:
    """Call each callback with a copy of `row`, and tell whether any returned True.

    Other true values do not stop the run, such as the count that a `write` returns.
    """
    answers = [callback(dict(row)) for callback in callbacks]
    return any(answer is True or answer is np.True_ for answer in answers)
