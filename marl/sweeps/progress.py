"""A sweep's progress on stderr: a bar for each live run on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import sys
import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_SECONDS_BETWEEN_LINES = 30


class SweepView:
    """Shows messages at once, and the live runs' steps from time to time."""

    def __init__(self, shown: bool) -> None:
        self._shown, self._printed = shown, time.monotonic()
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
        self._bars = shown and sys.stderr.isatty()

    def __enter__(self) -> Self:
        if self._bars:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, text: str) -> None:
        if self._shown:
            print(text, file=sys.stderr, flush=True)

    def show(self, counts: str, live: dict[str, tuple[int, int]]) -> None:
        """`live` has the step and the total of each run that is training."""
        if self._bars:
            table = Table.grid(padding=(0, 2))
            for name, (step, total) in live.items():
                table.add_row(Text(name), ProgressBar(total, step, width=20), f"{step:,}/{total:,}")
            table.add_row(counts)
            self._live.update(table, refresh=True)
        elif time.monotonic() - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            self.say("  ".join([counts, *(f"{name} {s / total:.0%}" for name, (s, total) in live.items())]))
