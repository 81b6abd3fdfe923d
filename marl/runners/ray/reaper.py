"""End a local Ray's processes with the driver. After a kill, Ray's own agents would linger for a minute.

Run as a module with a driver's process id and Ray's, this waits for the driver to end and kills the others.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from marl_envs.vector.lifetime import wait_for_exit


@contextmanager
def reaped(pids: list[int]) -> Iterator[None]:
    """Kill these processes and their descendants when the block ends, or when this process does."""
    processes = _with_descendants(pids)
    command = [sys.executable, "-P", "-m", __name__, *map(str, [os.getpid(), *pids])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with psutil.Popen(command, env=environment, start_new_session=True) as reaper:
        try:
            yield
        finally:
            _kill([*processes, reaper])


def _with_descendants(pids: list[int]) -> list[psutil.Process]:
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            found += [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return found


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # also raised if its id has come to mean another process
            process.kill()


if __name__ == "__main__":
    driver, *others = map(int, sys.argv[1:])
    watched = _with_descendants(others)
    wait_for_exit(driver)
    _kill(watched)
