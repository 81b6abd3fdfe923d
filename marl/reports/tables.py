"""What each table of a report holds."""

from __future__ import annotations

import math

from marl.reports.comparisons import Comparison, bounds
from marl.reports.formats import Cell, Table
from marl.reports.groups import Group, Task
from marl.reports.settings import describe, differing
from marl.reports.statistics import Estimate, mean


def problems(tasks: list[Task]) -> Table:
    return Table(
        "problems",
        "Missing and unfinished runs",
        "A run that is missing or unfinished is in no figure and no score.",
        ["Task", "Method", "Seed", "Problem"],
        [[t.label, g.label, str(seed), why] for t in tasks for g in t.groups for seed, why in g.problems()],
    )


def scores(tasks: list[Task]) -> Table:
    def cells(group: Group) -> list[Cell]:
        estimates = [
            mean(values) if group.runs else Estimate(math.nan) for values in (group.final, group.best)
        ]
        counts = [len(group.runs), len(group.expected) - len(group.runs)]
        return [group.label, group.records[0].budget or math.nan, *counts, *estimates]

    return Table(
        "scores",
        "Scores",
        "Team return: the mean over seeds, with its 95% interval if there are two or more. Final is each "
        "run's last evaluation. Best is its highest, which luck inflates. Absent seeds are missing or "
        "unfinished.",
        ["Task", "Method", "Steps", "Seeds", "Absent", "Final", "Best"],
        [[task.label, *cells(group)] for task in tasks for group in task.groups],
    )


def normalisation(tasks: list[Task]) -> Table:
    return Table(
        "bounds",
        "Normalisation bounds",
        "A normalised score is (final − low) / (high − low). The bounds are the lowest and highest "
        "evaluation of any finished run on the task, so they depend on the runs given.",
        ["Task", "Team reward", "Low", "High"],
        [[task.label, task.team_reward, *bounds(task)] for task in tasks if task.scored],
    )


def methods(tasks: list[Task]) -> Table:
    groups = [(task, group) for task in tasks for group in task.groups if group.started]
    rows: list[list[Cell]] = []
    for task, group in groups:
        own = group.settings
        keys = differing([other.settings for _, other in groups if other.settings["algo"] == own["algo"]])
        keys = [key for key in keys if key != "env" and not key.startswith("eval_env") and key in own]
        seeds = " ".join(str(run.seed) for run in group.runs)
        episodes = " or ".join(map(str, sorted({run.episodes for run in group.runs if run.episodes})))
        source = str(own.get("env") or "a dataset")
        rows.append([task.label, group.label, seeds, episodes, source, describe(own, keys)])
    return Table(
        "methods",
        "Methods",
        "The seeds that count, the episodes behind each of their evaluations, and every setting that differs "
        "among the runs of one algorithm.",
        ["Task", "Method", "Seeds", "Episodes", "Trained on", "Settings"],
        rows,
    )


def iqm(comparison: Comparison) -> Table:
    return Table(
        f"comparison-{comparison.number}-iqm",
        "Interquartile mean",
        "The mean of the middle half of the normalised final scores, with a 95% t interval from a "
        f"stratified bootstrap if every task has two seeds or more. {comparison.scope}",
        ["Method", "Tasks", "Runs", "IQM"],
        [[m, len(comparison.tasks), comparison.runs(m), comparison.iqm[m]] for m in comparison.methods],
    )


def improvement(comparison: Comparison) -> Table:
    return Table(
        f"comparison-{comparison.number}-improvement",
        "Probability of improvement",
        "The probability that a run of X ends above a run of Y on a random task, with its 95% interval. "
        + comparison.scope,
        ["X", "Y", "Runs of X", "Runs of Y", "Probability"],
        [[*pair, *map(comparison.runs, pair), estimate] for pair, estimate in comparison.improvement.items()],
    )
