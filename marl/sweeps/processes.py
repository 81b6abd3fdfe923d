"""A sweep's workers on this machine. Each does one job after another, and none outlives the sweep."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from marl.errors import InputError, one_line
from marl.store.passed import source_of_object
from marl.sweeps.worker import ERROR, READY

_SECONDS_TO_EXIT = 10


class Workers:
    """Gives each job a worker, and starts one only if no idle worker suits it.

    Args:
        objects: The classes and factories that the sweep's settings name.
    """

    def __init__(self, objects: dict[str, Any]) -> None:
        sources = [(value, source_of_object(value)) for value in objects.values()]
        try:
            self._objects = cloudpickle.dumps((objects, sources))
        except Exception as error:
            raise InputError(
                f"A class or factory cannot be sent to the sweep's processes ({one_line(error)}). "
                "Move it to a file, and name it as file.py:Name."
            ) from None
        self._idle: list[_Worker] = []

    def start(self, function: str, arguments: dict[str, Any], log: Path, runtime: Any) -> LocalJob:
        """Call the `function` of `marl.sweeps.job` with `arguments`, and add what it prints to `log`.

        `runtime` is from `job.runtime_of`. Only jobs for which it is equal share a worker.
        """
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch()
        worker = self._idle_worker(runtime) or _Worker(runtime, log)
        job = LocalJob(worker, log, self._idle)
        worker.send((function, arguments, str(log.absolute()), self._objects))
        return job

    def close(self) -> None:
        """End the idle workers."""
        while self._idle:
            self._idle.pop().retire()

    def _idle_worker(self, runtime: Any) -> _Worker | None:
        """Take an idle worker with this runtime. If none has it, end one, so workers never outnumber jobs."""
        for worker in reversed(self._idle):
            if worker.runtime == runtime and worker.process.poll() is None:
                self._idle.remove(worker)
                return worker
        if self._idle:
            self._idle.pop(0).retire()
        return None


class LocalJob:
    """One job of a worker, which joins the `idle` ones afterwards if it can do another."""

    def __init__(self, worker: _Worker, log: Path, idle: list[_Worker]) -> None:
        self._worker = worker
        self._log = log
        self._start = log.stat().st_size
        self._idle = idle

    def has_ended(self) -> bool:
        return self._worker.ready.is_set() or self._worker.process.poll() is not None

    def failure(self) -> str | None:
        """Wait for the end, and say what went wrong, if anything did."""
        while not self.has_ended():
            self._worker.ready.wait(0.05)
        if self._worker.ready.is_set() or not (code := self._worker.process.wait()):
            return None
        printed = self._log.read_bytes()[self._start :].decode(errors="replace")
        _, found, said = printed.rpartition(ERROR)
        if found:
            return said.strip()
        return f"The process was killed by signal {-code}." if code < 0 else f"Exit status {code}."

    def interrupt(self) -> None:
        """Ask the run to write a checkpoint and stop."""
        self._worker.process.terminate()

    def close(self) -> None:
        if self._worker.ready.is_set():
            self._idle.append(self._worker)
        else:
            self._worker.process.kill()
            self._worker.retire()


class _Worker:
    """A process that runs `marl.sweeps.worker`. `ready` is set while it waits for another job."""

    def __init__(self, runtime: Any, log: Path) -> None:
        self.runtime = runtime
        self.ready = threading.Event()
        with log.open("ab") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", "marl.sweeps.worker", str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, job: Any) -> None:
        assert self.process.stdin
        self.ready.clear()
        with suppress(BrokenPipeError):  # `failure` tells why it died
            cloudpickle.dump(job, self.process.stdin)
            self.process.stdin.flush()

    def retire(self) -> None:
        """Let the process exit, so that it removes its temporary files."""
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_EXIT)
        self.process.kill()
        self.process.wait()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                if line.endswith(READY):
                    self.ready.set()
