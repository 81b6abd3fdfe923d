"""Progress on stderr: a bar on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from marl.config.metric import Metric, evaluation_text

_SECONDS_BETWEEN_LINES = 10


class ProgressView:
    def __init__(self, start: int, total: int, shown: bool, metric: Metric) -> None:
        self._start, self._total, self._shown = start, total, shown
        self._began = self._printed = time.monotonic()
        self._metric, self._scores = metric, ""
        self._bar = None
        if shown and sys.stderr.isatty():
            self._bar = Progress(
                BarColumn(bar_width=None),
                TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                refresh_per_second=2,
            )
            self._task = self._bar.add_task("starting", total=total, completed=start)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def say(self, text: str) -> None:
        if self._shown:
            print(text, file=sys.stderr, flush=True)

    def show(self, step: int, row: dict[str, float], owed: int = 0) -> None:
        """`row` is this step's row of metrics, if it has one. `owed` updates hold the next step up."""
        if "eval_return_mean" in row:
            self._scores = f"  greedy {evaluation_text(self._metric, row)}"
        elif "return_mean" in row:
            as_evaluation = {f"eval_{key}": value for key, value in row.items()}
            self._scores = f"  training {evaluation_text(self._metric, as_evaluation)}"
        elif "loss" in row and "return" not in self._scores:
            self._scores = f"  loss {row['loss']:.4g}"
        now = time.monotonic()
        rate = (step - self._start) / max(now - self._began, 1e-9)
        left = timedelta(seconds=round((self._total - step) / rate)) if rate else "?"
        text = f"{step:,}/{self._total:,} steps  {rate:,.0f} steps/s  {left} left{self._scores}"
        if owed:
            text += f"  {owed:,} updates to catch up on"
        if self._bar:
            self._bar.update(self._task, completed=step, description=text)
        elif "eval_return_mean" in row or now - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = now
            self.say(text)
