"""End a local Ray's processes with this one. After a kill, Ray's own agents would linger for a minute.

As a script this waits for its stdin to close, and then kills the processes whose handles it was given.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def descendants() -> set[int]:
    """The processes that this thread has started, and theirs. Other threads' are none of Ray's."""
    return _below(Path(f"/proc/self/task/{threading.get_native_id()}/children"))


def _below(listing: Path) -> set[int]:
    with suppress(OSError):
        children = set(map(int, listing.read_text().split()))
        listings = [inner for pid in children for inner in Path(f"/proc/{pid}/task").glob("*/children")]
        return children.union(*map(_below, listings))
    return set()


@contextmanager
def reaped(pids: Iterable[int]) -> Iterator[None]:
    """On Linux. Unlike a process id, a handle cannot come to mean another process."""
    handles = []
    for pid in pids:
        with suppress(OSError, AttributeError):  # it has ended, or this system has no such handles
            handles.append(os.pidfd_open(pid))
    if not handles:
        yield
        return
    command = [sys.executable, "-I", "-S", __file__, *map(str, handles)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=handles, start_new_session=True):
        for handle in handles:
            os.close(handle)
        yield


if __name__ == "__main__":
    sys.stdin.read()
    for argument in sys.argv[1:]:
        with suppress(OSError):
            signal.pidfd_send_signal(int(argument), signal.SIGKILL)
