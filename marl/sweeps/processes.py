"""Where a sweep job runs: in a process of its own on this machine, which never outlives the sweep."""

from __future__ import annotations

import os
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from marl.config.objects import adopt
from marl.errors import EnvError, InputError, RunError, one_line
from marl.runtime import claim_process
from marl.store import passed
from marl_envs.vector.lifetime import exit_after

_ERROR = "error: "


class Process:
    """Calls the `function` of `marl.sweeps.job` with `arguments`, and adds what it prints to `log`.

    The argument `objects` is not passed on. It holds the classes and factories that the settings name.
    """

    def __init__(self, function: str, arguments: dict[str, Any], log: Path) -> None:
        sources = [(value, passed.source_of_object(value)) for value in arguments.get("objects", {}).values()]
        try:
            message = cloudpickle.dumps((arguments, sources))
        except Exception as error:
            raise InputError(
                f"A class or factory cannot be sent to the sweep's processes ({one_line(error)}). "
                "Move it to a file, and name it as file.py:Name."
            ) from None
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            self._log, self._start = log, file.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", __name__, function, str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # `failure` tells why it died
            pipe.write(message)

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


def _serve() -> None:
    exit_after(int(sys.argv[2]))  # a run survives this as it survives any kill
    claim_process()
    message = sys.stdin.buffer.read()
    from marl.sweeps import job

    try:
        arguments, sources = cloudpickle.loads(message)
        passed.adopt_sources(sources)
        adopt(arguments.pop("objects", {}))
        getattr(job, sys.argv[1])(**arguments)
    except (InputError, EnvError, RunError) as error:
        sys.exit(f"\n{_ERROR}{error}")
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"\n{_ERROR}{one_line(error)}")


if __name__ == "__main__":
    _serve()
