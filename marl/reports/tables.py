"""What each table of a report holds."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from marl.config.metric import CPU_SECONDS, RETURN
from marl.reports import statistics, wording
from marl.reports.comparisons import Comparison, alike
from marl.reports.formats import Cell, Result, Table, decimals, number
from marl.reports.groups import Group, Task
from marl.reports.settings import TASK_CODE, describe, differing
from marl.reports.statistics import Estimate, mean


def results(name: str, tasks: list[Task], methods: list[str], band: str) -> Table:
    """Build the table for a paper: a row for each method, and its final value on each task."""
    columns = [_column(task, methods, band) for task in tasks]
    headings = ["Method", *(task.title for task in tasks)]
    rows: list[list[Cell]] = [[method, *cells] for method, *cells in zip(methods, *columns, strict=True)]
    counts = [sorted({len(t.scored[m].runs) for t in tasks if m in t.scored}) for m in methods]
    if len({count for own in counts for count in own}) > 1:
        headings.append("Seeds")
        for row, own in zip(rows, counts, strict=True):
            row.append(own[0] if len(own) == 1 else f"{own[0]}–{own[-1]}")
    caption = wording.caption(tasks, band, in_table=True)
    if len(methods) > 1:
        caption += f" The {'highest' if tasks[0].metric.sign > 0 else 'lowest'} on each task is in bold."
    if uneven := [task.title for task in tasks if not alike([g.steps for g in task.scored.values()])]:
        caption += f" The methods took different numbers of steps on: {'; '.join(uneven)}."
    if uneven := [task.title for task in tasks if len(_episodes(task.scored.values())) > 1]:
        caption += f" Runs were scored over different numbers of episodes on: {'; '.join(uneven)}."
    return Table(name, f"Final {tasks[0].metric.title}", caption, headings, rows)


def _episodes(groups: Iterable[Group]) -> list[int]:
    """List the numbers of episodes in their runs' evaluations, as far as those are known."""
    return sorted({run.episodes for group in groups for run in group.runs if run.episodes})


def _column(task: Task, methods: list[str], band: str) -> list[Result]:
    """Write each method's result on a task, all with the same number of decimal places."""
    found = {
        method: Result(*statistics.band(group.final[:, None], band)[0].tolist())
        for method, group in task.scored.items()
    }
    scale = 100 if task.metric.is_win_rate else 1
    digits = 1 if task.metric.is_win_rate else decimals(max(abs(result.value) for result in found.values()))
    sign = task.metric.sign
    best = number(scale * sign * max(sign * result.value for result in found.values()), digits)
    for result in found.values():
        value, low, high = (number(scale * x, digits) for x in result)
        result.is_best = len(found) > 1 and value == best
        if np.isnan(result.low):
            result.text = value
        elif band in ("interval", "stderr"):
            result.text = f"{value} ± {number(scale * (result.high - result.value), digits)}"
        else:
            result.text = f"{value} [{low}, {high}]"
    return [found.get(method, Result(math.nan)) for method in methods]


def problems(tasks: list[Task]) -> Table:
    return Table(
        "problems",
        "Missing and unfinished runs",
        "A run that is missing or unfinished is in no figure and no score.",
        ["Task", "Method", "Seed", "Problem"],
        [[t.label, g.label, str(seed), why] for t in tasks for g in t.groups for seed, why in g.problems()],
    )


def warnings(tasks: list[Task]) -> Table:
    """List what the runs warned of, with the seeds that gave each warning."""
    rows: list[list[Cell]] = []
    for task in tasks:
        for group in task.groups:
            seeds: dict[str, list[str]] = {}
            for record in group.records:
                for text in record.warnings:
                    seeds.setdefault(text, []).append(str(record.seed))
            rows += [[task.label, group.label, " ".join(own), text] for text, own in seeds.items()]
    return Table(
        "warnings",
        "The runs' warnings",
        "What the runs said about their own results. A finished run counts whatever it warned of.",
        ["Task", "Method", "Seeds", "Warning"],
        rows,
    )


def scores(tasks: list[Task]) -> Table:
    def cells(group: Group, task: Task) -> list[Cell]:
        estimates = [
            mean(values) if group.runs else Estimate(math.nan) for values in (group.final, group.best)
        ]
        if task.metric.is_win_rate:
            estimates = [Estimate(*np.clip(estimate, 0, 1).tolist()) for estimate in estimates]
        counts = [len(group.runs), len(group.expected) - len(group.runs)]
        cost = [_cpu_minutes(group)] if is_timed else []
        return [group.names[0], group.steps or math.nan, *counts, *estimates, *cost]

    metric = tasks[0].metric
    is_timed = any(CPU_SECONDS in run.series for task in tasks for group in task.groups for run in group.runs)
    what = "Team return" if metric.name == RETURN else f"The {metric.title}"
    return Table(
        "scores",
        "Scores",
        f"{what}: the mean over seeds, with its 95% interval if there are two or more. Final is each "
        f"run's last evaluation. Best is its {'highest' if metric.sign > 0 else 'lowest'}, which luck "
        "inflates. Absent seeds are missing or unfinished."
        + " CPU-minutes are one seed's, without start-up and env workers." * is_timed
        + wording.centralised(group for task in tasks for group in task.groups),
        [
            "Task",
            "Method",
            "Steps",
            "Seeds",
            "Absent",
            "Final",
            "Best",
            *(["CPU-minutes"] if is_timed else []),
        ],
        [[task.label, *cells(group, task)] for task in tasks for group in task.groups],
    )


def _cpu_minutes(group: Group) -> Cell:
    """Average the CPU time of the seeds' trainers, if every run has logged it."""
    if not group.runs or not all(CPU_SECONDS in run.series for run in group.runs):
        return math.nan
    return float(np.mean([run.series[CPU_SECONDS][-1, 2] for run in group.runs])) / 60


def normalisation(tasks: list[Task]) -> Table:
    def source(task: Task) -> str:
        return "the style" if task.chosen_bounds else "a win rate" if task.fixed_bounds else "the data"

    formula = "(final − low)" if tasks[0].metric.sign > 0 else "(high − final)"
    return Table(
        "bounds",
        "Normalisation bounds",
        f"A normalised score is {formula} / (high − low). Bounds from the data are the lowest and highest "
        "evaluation of any finished run on the task, so they depend on the runs given.",
        ["Task", "Team reward", "Low", "High", "From"],
        [[task.label, task.team_reward, *task.bounds, source(task)] for task in tasks if task.scored],
    )


def methods(tasks: list[Task]) -> Table:
    groups = [(task, group) for task in tasks for group in task.groups if group.started]
    rows: list[list[Cell]] = []
    for task, group in groups:
        own = group.settings
        kin = [
            other
            for _, other in groups
            if (other.origin, other.settings["algo"]) == (group.origin, own["algo"])
        ]
        keys = differing([other.settings for other in kin])
        keys = [key for key in keys if key in own and key not in ("env", *TASK_CODE)]
        keys = [key for key in keys if not key.startswith("eval_env")]
        seeds = " ".join(str(run.seed) for run in group.runs)
        episodes = " or ".join(map(str, _episodes([group])))
        source = f"({group.origin})" if group.origin else str(own.get("env") or "a dataset")
        rows.append([task.label, group.label, seeds, episodes, source, describe(own, keys), own["algo"]])
    return Table(
        "methods",
        "Methods",
        "The seeds that count, the episodes behind each of their evaluations, and every setting that differs "
        "among the runs of one algorithm.",
        ["Task", "Method", "Seeds", "Episodes", "Trained on", "Settings", "Algorithm"],
        rows,
    )


def iqm(comparison: Comparison) -> Table:
    warning = (
        f" It rests on the data's own bounds for {'; '.join(comparison.unbounded)}, so another method can "
        "change the order of these. A style's `bounds` fix them."
    )
    return Table(
        f"comparison-{comparison.number}-iqm",
        "Interquartile mean",
        "The mean of the middle half of the normalised final scores, with a 95% t interval from a "
        f"stratified bootstrap if every task has two seeds or more. {comparison.scope}"
        + (warning if comparison.unbounded else ""),
        ["Method", "Tasks", "Runs", "IQM"],
        [[m, len(comparison.tasks), comparison.runs(m), comparison.iqm[m]] for m in comparison.methods],
    )


def improvement(comparison: Comparison) -> Table:
    return Table(
        f"comparison-{comparison.number}-improvement",
        "Probability of improvement",
        "The probability that a run of X beats a run of Y on a random task, with its 95% interval. "
        + comparison.scope,
        ["X", "Y", "Runs of X", "Runs of Y", "Probability"],
        [[*pair, *map(comparison.runs, pair), estimate] for pair, estimate in comparison.improvement.items()],
    )
