"""The program of a sweep's worker: do the jobs that come on stdin, for as long as each leaves it clean.

Staying alive saves starting TensorFlow, and tracing the same update for every seed. A job must still get the
numbers that it would have had alone. So the user's modules are imported anew for each, and the process ends
after a job that failed, that may have left state elsewhere, or that made it much larger.
"""

from __future__ import annotations

import gc
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from marl.config.objects import adopt
from marl.errors import EnvError, InputError, RunError, one_line
from marl.runtime import claim_process
from marl.store.passed import adopt_sources
from marl_envs.loading.imports import is_own
from marl_envs.vector.lifetime import exit_after

ERROR = "\nerror: "  # in the log, before the cause of a failure
READY = b"ready\n"  # on stdout, after a job that another may follow
_MOST_GROWTH = 1.25  # of the memory that the process held after its first run


def serve() -> None:
    exit_after(int(sys.argv[1]))  # a run survives this as it survives any kill
    claim_process()
    jobs = os.fdopen(os.dup(0), "rb")
    replies = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    first_size = None
    while jobs.peek(1):
        function, arguments, log, objects = pickle.load(jobs)
        with open(log, "ab") as file:  # noqa: PTH123
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        with _own_modules_forgotten():
            is_clean = _do(function, arguments, objects)
        gc.collect()
        size = psutil.Process().memory_info().rss
        if function == "train":
            first_size = first_size or size
        if not is_clean or size > _MOST_GROWTH * (first_size or size):
            return
        os.write(replies, READY)


def _do(function: str, arguments: dict[str, Any], objects: bytes) -> bool:
    """Do a job, and tell whether another may follow it. A failure ends the process."""
    from marl.sweeps import job

    try:
        by_name, sources = pickle.loads(objects)
        adopt(by_name)
        adopt_sources(sources)
        return bool(getattr(job, function)(**arguments))
    except (InputError, EnvError, RunError) as error:
        sys.exit(f"{ERROR}{error}")
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"{ERROR}{one_line(error)}")


@contextmanager
def _own_modules_forgotten() -> Iterator[None]:
    """Drop the user's modules that the block imports, and with them their global state."""
    before = {*sys.modules, "marl", "marl_envs"}
    path = list(sys.path)
    yield
    packages = {name for name in sys.modules.keys() - before if "." not in name and _is_users(name)}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    sys.path[:] = path


def _is_users(name: str) -> bool:
    attributes = getattr(sys.modules[name], "__dict__", {})
    place = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    return bool(place) and is_own(str(place)) and not name.startswith("__")


if __name__ == "__main__":
    serve()
