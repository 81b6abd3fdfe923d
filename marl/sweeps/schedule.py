"""Keep a number of runs going until all have ended."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from marl.algorithms import parse_config
from marl.config.metric import Metric, evaluation_text
from marl.config.yaml_file import Document
from marl.errors import InputError, RunError
from marl.store.metrics import read_rows
from marl.sweeps.folder import Cell, SweepFolder
from marl.sweeps.job import DONE
from marl.training.progress import Bar, ProgressView
from marl.training.signals import StopRequest

log = logging.getLogger("marl")

_POLL_SECONDS = 0.02
_SECONDS_BETWEEN_VIEWS = 0.5


class Job(Protocol):
    """One run in training, wherever that is."""

    def has_ended(self) -> bool: ...

    def failure(self) -> str | None:
        """Wait for the end, and say what went wrong, if anything did."""

    def interrupt(self) -> None:
        """Ask the run to write a checkpoint and stop."""

    def close(self) -> None: ...


Launch = Callable[[dict[str, Any], Path], Job]  # from the arguments of `job.train` and a log file


class Scheduler:
    """Starts up to `jobs` runs at a time, and keeps the cause of each failure by the run's path."""

    def __init__(
        self, folder: SweepFolder, jobs: int, launch: Launch, view: ProgressView, stop: StopRequest
    ) -> None:
        self._folder = folder
        self._jobs = jobs
        self._launch = launch
        self._view = view
        self._stop = stop
        self.failures: dict[str, str] = {}
        self._warned: set[str] = set()

    def run(self, cells: list[Cell], rivals: list[dict[int, float]] | None = None, title: str = "") -> None:
        """Train the cells that are not done. One that fails is noted, and not tried again."""
        unique = {cell.path: cell for cell in cells}
        by_setting: dict[str, list[Cell]] = {}  # seeds in a row share their worker's trace
        for path, cell in unique.items():
            if path not in self.failures and self._folder.status(cell) not in DONE:
                by_setting.setdefault(cell.setting, []).append(cell)
        waiting = deque(cell for seeds in by_setting.values() for cell in seeds)
        self._folder.warn_of_other_defaults(list(waiting))
        for cell in unique.values():
            self._pass_on_warnings(cell)
        totals = {cell.path: parse_config(Document(cell.config)).steps for cell in waiting}
        live: dict[str, Job] = {}
        try:
            while (waiting or live) and not self._stop.number:
                if waiting and len(live) < self._jobs:
                    cell = waiting.popleft()
                    if self._may_start(cell):
                        live[cell.path] = self._start(cell, rivals or [])
                elif ended := next((path for path, process in live.items() if process.has_ended()), None):
                    self._note(unique[ended], live[ended].failure())
                    live.pop(ended).close()
                else:
                    count = len(unique) - len(waiting) - len(live)
                    bars = [Bar(count, len(unique), f"{title}{count} of {len(unique)} runs ended")]
                    self._view.show(bars + [self._bar(unique[path], totals[path]) for path in live])
                    for path in live:
                        self._pass_on_warnings(unique[path])
                    _wait_for_any(list(live.values()))
            for process in live.values():
                process.interrupt()
            for process in live.values():
                process.failure()
        finally:
            for process in live.values():
                process.close()
            self._view.show([])
        self._stop.check()

    def _may_start(self, cell: Cell) -> bool:
        """Tell whether a run may start. A new one fails if code was edited while the sweep ran.

        Runs that have begun have their own copies of the code.
        """
        try:
            if not self._folder.run(cell).exists():
                self._folder.check_code(self._folder.cells(planned=True), {})
        except InputError as error:
            self.failures[cell.path] = str(error)
            self._view.say(f"{cell.path}: not started")
        return cell.path not in self.failures

    def _start(self, cell: Cell, rivals: list[dict[int, float]]) -> Job:
        run = self._folder.run(cell)
        self._view.say(f"{cell.path}: {'resuming' if run.exists() else 'starting'}")
        curves = [list(curve.items()) for curve in rivals]
        arguments = {"out": str(run.path), "settings": self._folder.settings(cell), "rivals": curves}
        return self._launch(arguments, Path(f"{run.path}.log"))

    def _note(self, cell: Cell, failure: str | None) -> None:
        self._pass_on_warnings(cell)
        status = self._folder.status(cell)
        if status not in DONE:
            self.failures[cell.path] = failure or "The process ended before the run did."
            self._view.say(f"{cell.path}: failed")
            return
        last = read_rows(self._folder.run(cell).metrics_file)[-1:]
        scores = evaluation_text(Metric.parse(cell.config.get("metric")), last[0]) if last else ""
        ending = f" at step {last[0]['step']:,} with {scores}" if scores else ""
        self._view.say(f"{cell.path}: {'pruned' if status == 'stopped' else status}{ending}")

    def _pass_on_warnings(self, cell: Cell) -> None:
        """Show each warning once, however many runs give it."""
        run = self._folder.run(cell)
        with suppress(InputError):  # the run has no record yet
            for warning in run.warnings:
                general = warning.replace(str(run.path), "")
                if general not in self._warned:
                    self._warned.add(general)
                    log.warning(f"{cell.path}: {warning}")

    def _bar(self, cell: Cell, total: int) -> Bar:
        step = 0
        with suppress(RunError, IndexError, OSError):
            step = int(read_rows(self._folder.run(cell).metrics_file)[-1]["step"])
        return Bar(step, total, f"{cell.path} {step / total:.0%}")


def _wait_for_any(jobs: list[Job]) -> None:
    """Wait until one of the jobs has ended, or the view is due again."""
    until = time.monotonic() + _SECONDS_BETWEEN_VIEWS
    while time.monotonic() < until and not any(job.has_ended() for job in jobs):
        time.sleep(_POLL_SECONDS)
