"""Turn SIGINT, SIGTERM and SIGHUP into a request to stop at the next safe point."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Self

log = logging.getLogger("marl")

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SECONDS_TO_EXPLAIN = 1.0
# `timeout`, a shell and a sweep each pass a signal on to a process that has it already.
_SECONDS_OF_ECHO = 0.8
_SECONDS_TO_UNWIND = 4.0


class Stopped(Exception):
    """Raised by `check` once a stop was asked for."""


class StopRequest:
    """Within this context a first signal only asks to stop, and a second one stops at once.

    Python runs signal handlers between its own instructions, so never while the main thread is stuck in
    native code. A thread therefore listens too: it says what a stop is waiting for, and ends the process if
    a second signal has no effect.

    Attributes:
        number: The first signal, once there has been one.
    """

    def __init__(self) -> None:
        self.number: int | None = None
        self._since = 0.0
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is not threading.main_thread():
            return self
        for number in _SIGNALS:
            before = signal.getsignal(number)
            if signal.Signals(number).name != "SIGHUP" or before != signal.SIG_IGN:  # as `nohup` leaves it
                signal.signal(number, self._note)
                self._stack.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        heard, told = socket.socketpair()
        self._stack.enter_context(told)
        told.setblocking(False)
        wakeup_before = signal.set_wakeup_fd(told.fileno())
        self._stack.callback(signal.set_wakeup_fd, wakeup_before)
        over = threading.Event()
        self._stack.callback(over.set)
        threading.Thread(target=self._listen, args=(heard, over), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check(self) -> None:
        """Raise `Stopped` if a signal has come."""
        if self.number:
            raise Stopped

    def exception(self) -> BaseException:
        """Return the exception that the signal stands for, to raise after the checkpoint."""
        return _exception(self.number or 0)

    def _note(self, number: int, frame: object) -> None:
        if self.number is None:
            self._since = time.monotonic()  # first, since another signal may come between these lines
            self.number = number
        elif _insists(number, self._since):
            raise _exception(number)

    def _listen(self, heard: socket.socket, over: threading.Event) -> None:
        since = None
        with heard:
            while received := heard.recv(1):
                number = received[0]
                if number not in _SIGNALS:
                    continue
                if since is None:
                    since = time.monotonic()
                    notice = threading.Timer(_SECONDS_TO_EXPLAIN, _explain, [over])
                    notice.daemon = True
                    notice.start()
                elif _insists(number, since) and not _is_interactive() and not over.wait(_SECONDS_TO_UNWIND):
                    os._exit(128 + number)  # a run survives this as it survives any kill


def _explain(over: threading.Event) -> None:
    if over.is_set():
        return
    stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
    in_env = any("marl_envs" in Path(frame.filename).parts for frame in stack)
    place = stack[-1]
    log.warning(
        f"Stopping, but waiting for {'the env' if in_env else 'an update or a checkpoint'} (in {place.name}, "
        f"{place.filename}, line {place.lineno}). A second signal stops at once, without a new checkpoint.",
        extra={"transient": True},
    )


def _is_interactive() -> bool:
    """Tell whether this is a notebook or a prompt, whose variables would be lost if the process ended."""
    return hasattr(sys, "ps1") or "ipykernel" in sys.modules


def _insists(number: int, since: float) -> bool:
    """Tell whether this signal, after a first one at the time `since`, asks to stop at once."""
    if number == signal.SIGTERM:
        return time.monotonic() - since > _SECONDS_OF_ECHO
    return number == signal.SIGINT


def _exception(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
