"""What a report knows of a run, and the curves file that stores it."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from marl.errors import InputError
from marl.files import read_json
from marl.reports.settings import Settings, identity

FORMAT_VERSION = 1
CURVES = "curves.json"
MISSING = "missing"


@dataclass
class Record:
    """One run: its settings, its status and its evaluations."""

    settings: Settings
    team_reward: str | None
    """None where no run with these settings has started, so that only the planned settings are known."""
    seed: int
    status: str
    rows: list[list[float]] = field(default_factory=list)
    """The step, seconds and return of each evaluation."""
    planned: bool = False
    """Whether a sweep lists this run."""
    episodes: int = 0
    """How many an evaluation played, or 0 if that is not known."""

    def __post_init__(self) -> None:
        texts = (self.settings["algo"], self.settings["eval_env"], self.status, self.team_reward or "")
        numbers = all(len(row) == 3 and {*map(type, row)} <= {int, float} for row in self.rows)
        counts = (self.seed, self.budget, self.episodes)
        if not (numbers and {*map(type, texts)} == {str} and {*map(type, counts)} == {int}):
            raise TypeError("a value is of the wrong kind")

    @property
    def budget(self) -> int:
        return self.settings.get("steps", 0)

    @property
    def table(self) -> np.ndarray:
        """The rows as `[evaluations, 3]`."""
        return np.array(self.rows, float).reshape(-1, 3)

    @property
    def problem(self) -> str | None:
        """Why this run does not count, if it does not."""
        last = (
            f"last evaluated at step {self.rows[-1][0]:,} of {self.budget:,}"
            if self.rows
            else "never evaluated"
        )
        if self.status == MISSING:
            return MISSING
        if self.status != "finished":
            return f"unfinished ({self.status}), {last}"
        if not self.rows or self.rows[-1][0] < self.budget:
            return f"ended, but {last}"
        return None if np.isfinite(self.table).all() else "an evaluation is not a finite number"

    def holds(self, other: Record) -> bool:
        """Whether `other` is this run again, or an earlier copy of it. Timings are not compared."""
        mine, theirs = self.table[: len(other.rows), ::2], other.table[:, ::2]
        return np.array_equal(mine, theirs, equal_nan=True)


def curves_text(records: list[Record]) -> str:
    """Each set of settings once, followed by its runs, one a line."""
    runs: dict[tuple[str, str], list[str]] = {}
    for record in sorted(records, key=lambda record: record.seed):
        run = {key: getattr(record, key) for key in ("seed", "status", "planned", "episodes", "rows")}
        runs.setdefault((identity(record.settings), json.dumps(record.team_reward)), []).append(
            json.dumps(run)
        )
    groups = ",\n".join(
        f' {{"settings": {settings},\n  "team_reward": {rule}, "runs": [\n   ' + ",\n   ".join(lines) + "]}"
        for (settings, rule), lines in sorted(runs.items())
    )
    return f'{{"format_version": {FORMAT_VERSION}, "groups": [\n{groups}\n]}}\n'


def read_curves(path: Path) -> list[Record]:
    """The runs that a curves file stores."""
    data: dict[str, Any] = read_json(path, FORMAT_VERSION)
    try:
        return [
            Record(dict(group["settings"]), group["team_reward"], **run)
            for group in data["groups"]
            for run in group["runs"]
        ]
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or is not a curves file. Give a folder of runs, or a report's {CURVES}."
        ) from None
