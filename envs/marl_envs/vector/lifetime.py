"""End a helper process when the process that started it is gone, however that one ended."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

import psutil


def wait_for_exit(pid: int) -> None:
    """Return once the process `pid` has ended. It need not be a child of this one."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)


def exit_after(pid: int, grace_seconds: float = 0.0) -> None:
    """End this process `grace_seconds` after the process `pid`, even if its main thread is stuck."""

    def watch() -> None:
        wait_for_exit(pid)
        time.sleep(grace_seconds)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
