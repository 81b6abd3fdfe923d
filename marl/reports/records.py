"""What a report knows of a run, and the curves file that stores it."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from marl.config.metric import RETURN
from marl.errors import InputError
from marl.files import read_json
from marl.reports.reductions import LAST, ReportedMetric
from marl.reports.settings import Settings, identity, with_sacred_task

FORMAT_VERSION = 3
CURVES = "curves.json"
MISSING = "missing"
# Where outside results come from.
CSV = "CSV"
MARL_EVAL = "marl-eval"
EPYMARL = "EPyMARL"
PYMARL = "PyMARL"
_GROUP_TEXTS = ("label", "config_name", "own_metric", "origin", "task_name")
_RUN_FIELDS = ("seed", "status", "planned", "episodes")
_OPTIONAL_RUN_FIELDS = ("agents", "time_limit", "reductions", "warnings", "centralised")


@dataclass(eq=False)
class Record:
    """One run: its settings, its status and the numbers that it logged."""

    settings: Settings
    team_reward: str | None
    """Empty where an outside result does not say. None where no run with these settings has started."""
    seed: int | str
    status: str
    series: dict[str, np.ndarray] = field(default_factory=dict)
    """For each metric's short name, the step, seconds and value `[points, 3]`. Unknown seconds are NaN."""
    planned: bool = False
    """Whether a sweep lists this run."""
    episodes: int = 0
    """How many an evaluation played, or 0 if that is not known."""
    label: str = ""
    """The run's `label`, if it has one."""
    config_name: str = ""
    """The name of the config that a sweep's grid chose for it, if any."""
    own_metric: str = ""
    """The run's `metric`, if it has one."""
    origin: str = ""
    """The kind of file that an outside result came from. Empty for our own runs."""
    task_name: str = ""
    """What `eval_tasks` calls the task that it was scored on, if anything."""
    agents: int = 0
    """The size of the team, or 0 if that is not known."""
    time_limit: int = 0
    """The most steps in an episode of the env that it was scored on, or 0 if that is not known."""
    reductions: dict[str, str] = field(default_factory=dict)
    """`SUM` or `LAST` for each of `series` that comes from the env's `info`."""
    warnings: list[str] = field(default_factory=list)
    """What the run said about its own results."""
    centralised: bool = False
    """Whether the run recorded that its agents read each other's observations in order to act."""
    metric: ReportedMetric = field(default_factory=ReportedMetric)
    """The metric that is being reported. It is not stored."""

    def __post_init__(self) -> None:
        texts = [self.settings["algo"], self.settings["eval_env"], self.status, self.team_reward or ""]
        texts += [getattr(self, name) for name in _GROUP_TEXTS]
        texts += [*self.warnings, *self.reductions.values()]
        counts = (self.budget, self.episodes, self.agents, self.time_limit)
        if {*map(type, texts)} != {str} or {*map(type, counts)} != {int} or type(self.seed) not in (int, str):
            raise TypeError("a value is of the wrong kind")

    @property
    def budget(self) -> int:
        """The steps that the run was to take, or 0 if that is not known."""
        return self.settings.get("steps", 0)

    @property
    def last_step(self) -> float:
        """The last step at which it logged anything."""
        return max((table[-1, 0] for table in self.series.values() if len(table)), default=0)

    @property
    def has_settings(self) -> bool:
        """Whether more is known of it than the names of its method and task."""
        return self.origin not in (CSV, MARL_EVAL)

    @property
    def table(self) -> np.ndarray:
        """The step, seconds and value `[points, 3]` of the metric that is being reported."""
        return self.series.get(self.metric.name, np.empty((0, 3)))

    @property
    def evaluations(self) -> np.ndarray:
        """The step, seconds and return `[evaluations, 3]` or, for a run without returns, `table`."""
        return self.series.get(RETURN, self.table)

    @property
    def problem(self) -> str | None:
        """Why this run does not count, if it does not."""
        if self.status == MISSING:
            return MISSING
        steps = self.evaluations[:, 0]
        last = f"last evaluated at step {steps[-1]:,.0f}" if len(steps) else "never evaluated"
        if len(steps) and self.budget:
            last += f" of {self.budget:,}"
        if self.status != "finished":
            return f"unfinished ({self.status}), {last}"
        if not self.origin and RETURN in self.series and steps[-1] < self.budget:
            return f"ended, but {last}"
        if not len(self.table):
            return f"has no {self.metric.title}"
        own = self.reductions.get(self.metric.name)
        if own and self.metric.reduction and own != self.metric.reduction:
            return f"has {self.metric.name} ({own}), which cannot be compared with {self.metric.title}"
        return None if np.isfinite(self.table[:, 2]).all() else "an evaluation is not a finite number"

    def holds(self, other: Record) -> bool:
        """Tell whether `other` is this run again, or an earlier copy of it. Timings are not compared."""
        if self.origin and self.series.keys().isdisjoint(other.series):
            return True  # another of its metrics, from a file of its own
        theirs = other.evaluations[:, ::2]
        return np.array_equal(self.evaluations[: len(theirs), ::2], theirs, equal_nan=True)


def as_series(rows: Any) -> np.ndarray:
    """Stack rows of step, seconds and value as `[points, 3]`. None becomes NaN; text is a TypeError."""
    if any(len(row) != 3 or not {*map(type, row)} <= {int, float, type(None)} for row in rows):
        raise TypeError("a value is not a number")
    return np.array(rows, float).reshape(-1, 3)


def curves_text(records: list[Record]) -> str:
    """Write a curves file: each set of settings once, followed by its runs, one a line."""
    runs: dict[tuple[str, str], list[str]] = {}
    for record in sorted(records, key=lambda record: seed_order(record.seed)):
        about = {name: getattr(record, name) for name in _GROUP_TEXTS if getattr(record, name)}
        about_text = json.dumps({"team_reward": record.team_reward} | about)[1:-1]
        runs.setdefault((identity(record.settings), about_text), []).append(json.dumps(_stored(record)))
    groups = ",\n".join(
        f' {{"settings": {settings},\n  {about}, "runs": [\n   ' + ",\n   ".join(lines) + "]}"
        for (settings, about), lines in sorted(runs.items())
    )
    return f'{{"format_version": {FORMAT_VERSION}, "groups": [\n{groups}\n]}}\n'


def seed_order(seed: int | str) -> tuple[bool, int | str]:
    """Sort numbered seeds before named ones."""
    return isinstance(seed, str), seed


def _stored(record: Record) -> dict[str, Any]:
    """Put the returns in `rows`, and the other metrics in `logs`, side by side where their steps agree."""
    rows: list[tuple[Any, ...]] = []
    logs: dict[bytes, dict[str, Any]] = {}
    for name, table in sorted(record.series.items()):
        steps = [int(step) for step in table[:, 0]]
        seconds, values = ([x if math.isfinite(x) else None for x in table[:, i].tolist()] for i in (1, 2))
        if name == RETURN:
            rows = list(zip(steps, seconds, values, strict=True))
        else:
            log = logs.setdefault(table[:, :2].tobytes(), {"steps": steps, "seconds": seconds, "values": {}})
            log["values"][name] = values
    fields = {name: getattr(record, name) for name in _RUN_FIELDS}
    fields |= {name: getattr(record, name) for name in _OPTIONAL_RUN_FIELDS if getattr(record, name)}
    return fields | {"rows": rows, "logs": [*logs.values()]}


def read_curves(path: Path) -> list[Record]:
    """Read the runs that a curves file stores."""
    data: dict[str, Any] = read_json(path, FORMAT_VERSION)
    try:
        records = [_restored(group, run) for group in data["groups"] for run in group["runs"]]
        if data["format_version"] < 3:
            for record in records:
                _fill_in(record)
        return records
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or is not a curves file. Give a folder of runs, or a report's {CURVES}."
        ) from None


def _restored(group: dict[str, Any], run: dict[str, Any]) -> Record:
    series = {RETURN: as_series(run["rows"])} if run.get("rows") else {}
    for log in run.get("logs", []):
        for name, values in log["values"].items():
            series[name] = as_series(list(zip(log["steps"], log["seconds"], values, strict=True)))
    fields = {name: group[name] for name in _GROUP_TEXTS if name in group}
    fields |= {name: run[name] for name in (*_RUN_FIELDS, *_OPTIONAL_RUN_FIELDS) if name in run}
    return Record(dict(group["settings"]), group["team_reward"], series=series, **fields)


def _fill_in(record: Record) -> None:
    """Work out what formats 1 and 2 left unsaid. Their runs took each number in `info` from the last step."""
    if record.origin == EPYMARL:
        record.settings = with_sacred_task(record.settings)
    if record.has_settings:
        for name in record.series:
            if name.startswith("info_") or f"info_{name}" in record.series or name == "cost":
                record.reductions[name] = LAST
