"""What a report shows of runs that have a baseline or limits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from marl.config.constraints import limit_text, limited_key
from marl.config.metric import GAIN, RETURN, short_name
from marl.reports.formats import Cell, Table
from marl.reports.groups import Group, Task
from marl.reports.records import Record
from marl.reports.reductions import SUM, ReportedMetric
from marl.reports.statistics import Estimate, mean
from marl_envs.limits import Limit

_BASELINE = "baseline_"


def limits_of(record: Record) -> dict[str, Limit]:
    """Read a run's limits from its dotted settings."""
    own = {key.removeprefix("limits."): x for key, x in record.settings.items() if key.startswith("limits.")}
    limits = {}
    for key, value in own.items():
        name, _, last = key.rpartition(".")
        if last == "above":
            limits[name] = Limit(value, own[f"{name}.share"])
        elif last != "share":
            limits[key] = Limit(value)
    return limits


def with_baselines(task: Task) -> Task:
    """Add each baseline's score, as a mean over the runs that have it, to the task's reference lines."""
    key = _BASELINE + task.metric.key.removeprefix("eval_")
    levels: dict[str, list[float]] = {}
    for run in _runs(task):
        if key in run.series:
            levels.setdefault(str(run.settings.get("baseline")), []).append(run.series[key][-1, 2])
    named = {name if len(levels) > 1 else "baseline": float(np.mean(own)) for name, own in levels.items()}
    return replace(task, references=named | task.references) if named else task


def by_limited_number(tasks: list[Task]) -> Iterator[list[Task]]:
    """Yield, for each number that is limited, the tasks scored by it, with the limits as reference lines."""
    limited: dict[str, dict[int, set[float]]] = {}
    for i, task in enumerate(tasks):
        for name, limit in (item for run in _runs(task) for item in limits_of(run).items()):
            limited.setdefault(short_name(limited_key(name, limit)), {}).setdefault(i, set()).add(limit.bound)
    for key, bounds in sorted(limited.items()):
        metric = ReportedMetric(key, -1, "" if key.startswith("eval_") else SUM)
        lines = {i: {f"limit {bound:g}": bound for bound in sorted(own)} for i, own in bounds.items()}
        yield [replace(tasks[i].under(metric), references=own) for i, own in lines.items()]


def gains(tasks: list[Task]) -> Table:
    """Build the table of each method's gain over its baseline."""
    rows: list[list[Cell]] = []
    for task, group in _groups(tasks):
        if baselines := _last(group, _BASELINE + "return_mean"):
            cells: list[Cell] = [str(group.runs[0].settings.get("baseline")), float(np.mean(baselines))]
            rows.append([task.label, group.label, *cells, _mean(group, RETURN), _mean(group, GAIN)])
    return Table(
        "gains",
        "Gain over the baseline",
        "Team return at each run's last evaluation, and its baseline's on the same episodes. Means over the "
        "seeds, with 95% intervals.",
        ["Task", "Method", "Baseline", "Its return", "Return", "Gain"],
        rows,
    )


def limits(tasks: list[Task]) -> Table:
    """Build the table of each method's costs against their limits."""
    rows: list[list[Cell]] = []
    for task, group in _groups(tasks):
        for name, limit in limits_of(group.runs[0]).items():
            key = short_name(limited_key(name, limit))
            values = _last(group, key)
            met = f"{sum(value <= limit.bound for value in values)} of {len(values)}"
            rows.append([task.label, group.label, name, limit_text(limit), _mean(group, key), met])
    return Table(
        "limits",
        "Costs and their limits",
        "The mean of the episodes' sums or, under a limit on a share, the share of episodes above the bound, "
        "at each run's last evaluation. A run delivers an earlier policy if its last one breaks a limit.",
        ["Task", "Method", "Cost", "Limit", "Measured", "Seeds within it"],
        rows,
    )


def _groups(tasks: list[Task]) -> Iterator[tuple[Task, Group]]:
    return ((task, group) for task in tasks for group in task.scored.values())


def _runs(task: Task) -> Iterator[Record]:
    return (run for group in task.scored.values() for run in group.runs)


def _last(group: Group, name: str) -> list[float]:
    return [float(run.series[name][-1, 2]) for run in group.runs if name in run.series]


def _mean(group: Group, name: str) -> Estimate:
    values = _last(group, name)
    return mean(np.array(values)) if values else Estimate(math.nan)
