"""Progress on stderr: bars on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple, Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from marl.config.constraints import goal_texts
from marl.config.metric import Metric, evaluation_text
from marl_envs.limits import Limit


class Bar(NamedTuple):
    """How far one run or sweep has got, in numbers and in words."""

    done: int
    total: int
    text: str


class ProgressView:
    """Shows messages at once. Off a terminal, bars become a line every `seconds_between_lines`."""

    def __init__(self, shown: bool, seconds_between_lines: float = 10) -> None:
        self._shown = shown
        self._seconds_between_lines = seconds_between_lines
        self._printed = time.monotonic()
        self._bars: list[Bar] = []
        self._live = Live(console=Console(stderr=True), get_renderable=self._table, refresh_per_second=2)

    def __enter__(self) -> Self:
        if self._shown and sys.stderr.isatty():
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, text: str) -> None:
        if self._shown:
            print(text, file=sys.stderr, flush=True)

    def show(self, bars: list[Bar], is_news: bool = False) -> None:
        """Replace the bars. With `is_news`, their line is printed without waiting."""
        self._bars = bars
        is_due = is_news or time.monotonic() - self._printed >= self._seconds_between_lines
        if bars and is_due and not self._live.is_started:
            self._printed = time.monotonic()
            self.say("  ".join(bar.text for bar in bars))

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 1))
        for bar in self._bars:
            table.add_row(ProgressBar(bar.total, bar.done, width=20), Text(bar.text))
        return table


class RunProgress:
    """Puts a run's speed and latest scores into words."""

    def __init__(
        self, start: int, total: int, metric: Metric, limits: Mapping[str, Limit] | None = None
    ) -> None:
        self._start = start
        self._total = total
        self._metric = metric
        self._limits = limits or {}
        self._began = time.monotonic()
        self._scores = ""
        self._goals = ""  # of the latest evaluation

    def bar(self, step: int, row: dict[str, float], owed: int = 0, seconds_left: float | None = None) -> Bar:
        """Describe the progress at `step`, given its `row` of metrics, if any, and the `owed` updates.

        With `seconds_left`, it is measured in time, and the total is not shown.
        """
        if "eval_return_mean" in row:
            self._scores = f"  greedy {evaluation_text(self._metric, row)}"
            self._goals = "".join(f", {text}" for text in goal_texts(row, self._limits))
            self._scores += self._goals
        elif "return_mean" in row:
            as_evaluation = {f"eval_{key}": value for key, value in row.items()}
            self._scores = f"  training {evaluation_text(self._metric, as_evaluation)}"
            self._scores += f"  last greedy:{self._goals[1:]}" if self._goals else ""
        elif "loss" in row and "return" not in self._scores:
            self._scores = f"  loss {row['loss']:.4g}"
        seconds = max(time.monotonic() - self._began, 1e-9)
        rate = (step - self._start) / seconds
        if seconds_left is None:
            done, total = step, self._total
            steps = f"{step:,}/{total:,}"
            left = timedelta(seconds=round((total - step) / rate)) if rate else "?"
        else:
            done, total = round(seconds), round(seconds + seconds_left)
            steps = f"{step:,}"
            left = timedelta(seconds=round(seconds_left))
        text = f"{steps} steps  {rate:,.0f} steps/s  {left} left{self._scores}"
        if owed:
            text += f"  {owed:,} updates to catch up on"
        return Bar(done, total, text)
