"""Temporary folders that do not pile up when their processes are killed."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

import filelock

_LOCK = ".lock"
_OWNED = ".owned"


class Scratch:
    """A new temporary folder `path`, whose name starts with `prefix`. It lasts until `close`.

    Its process holds a lock in it. So a folder of that prefix whose lock is free was left by a process that
    was killed, and making a new one removes it.
    """

    def __init__(self, prefix: str) -> None:
        for mark in Path(tempfile.gettempdir()).glob(f"{prefix}*/{_OWNED}"):
            with suppress(OSError), _lock_of(mark.parent):  # its owner lives, or is another user
                shutil.rmtree(mark.parent)
        self.path = Path(tempfile.mkdtemp(prefix=prefix)).resolve()
        lock = _lock_of(self.path)
        with suppress(OSError):  # without locks, the folder is never marked
            lock.acquire()
            (self.path / _OWNED).touch()
        self.close = weakref.finalize(self, _remove, self.path, lock)


def _lock_of(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / _LOCK, timeout=0, thread_local=False, preserve_lock_file=True)


def _remove(folder: Path, lock: filelock.BaseFileLock) -> None:
    lock.release()
    shutil.rmtree(folder, ignore_errors=True)
