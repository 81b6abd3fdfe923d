"""Turn SIGINT and SIGTERM into a request to stop at the next safe point."""

from __future__ import annotations

import signal
import threading
from typing import Any, Self


class Stopped(Exception):
    """Raised by `check` once a stop was asked for."""


class StopRequest:
    """A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.number: int | None = None
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {n: signal.signal(n, self._note) for n in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        if self.number:
            raise Stopped

    def exception(self) -> BaseException:
        """What the signal would have done, for after the checkpoint."""
        return KeyboardInterrupt() if self.number == signal.SIGINT else SystemExit(128 + (self.number or 0))

    def _note(self, number: int, frame: object) -> None:
        if self.number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = self.number or number
