"""Where a worker runs: in a process of its own on this machine, which never outlives the sweep."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from marl.errors import EnvError, InputError, RunError, one_line

_ERROR = "error: "


class Process:
    """Calls a function of `marl.sweeps.worker`, and adds what it prints to `log`.

    The arguments travel as a line of JSON on stdin. That pipe then stays open, and closes however the sweep
    ends, which is how the worker learns of a kill.
    """

    def __init__(self, function: str, arguments: dict[str, Any], log: Path) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            self._log, self._start = log, file.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", __name__, function],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        assert self._process.stdin
        self._pipe = self._process.stdin
        with suppress(BrokenPipeError):  # `failure` tells why it died
            self._pipe.write(json.dumps(arguments).encode() + b"\n")
            self._pipe.flush()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def failure(self) -> str | None:
        """Wait for the end, and say what went wrong, if anything did."""
        if not (code := self._process.wait()):
            return None
        _, found, said = (
            self._log.read_bytes()[self._start :].decode(errors="replace").rpartition(f"\n{_ERROR}")
        )
        if found:
            return said.strip()
        return f"The process was killed by signal {-code}." if code < 0 else f"Exit status {code}."

    def interrupt(self) -> None:
        """Ask for a checkpoint and an end."""
        self._process.terminate()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._pipe.close()


def _die_with_sweep(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(128 + signal.SIGTERM)  # a run survives this as it survives any kill


def _serve() -> None:
    arguments = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_die_with_sweep, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # an env that asks for input must not wait for ever
    from marl.sweeps import worker

    try:
        getattr(worker, sys.argv[1])(**arguments)
    except (InputError, EnvError, RunError) as error:
        sys.exit(f"\n{_ERROR}{error}")
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"\n{_ERROR}{one_line(error)}")


if __name__ == "__main__":
    _serve()
