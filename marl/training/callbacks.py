"""Functions that watch a run's metrics, and may stop it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from marl.errors import InputError

Callback = Callable[[dict[str, float]], object]


class Watcher:
    """A callback of our own that ignores the rows, and acts between rounds. It may raise `Stopped` there."""

    def __init__(self, between_rounds: Callable[[], None]) -> None:
        self.between_rounds = between_rounds

    def __call__(self, row: dict[str, float]) -> None:
        pass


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
