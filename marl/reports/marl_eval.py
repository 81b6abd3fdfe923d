"""The layout that marl-eval reads (Gorsane et al. 2022): environment, task, method, run, evaluation.

marl-eval does not draw an entry at its `step_count`. It draws the first at 0 and the others at even
intervals, whose length is the mean rise of `step_count` over all entries. So a run's entries start at step 0
and are evenly spaced, and `absolute_metrics` has the `step_count` that makes that mean come out right.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from marl.reports.comparisons import Comparison, alike
from marl.reports.groups import unique
from marl.reports.records import Record


def marl_eval(comparisons: list[Comparison]) -> tuple[dict[str, Any], list[str]]:
    """Lay the runs out for marl-eval. Give the data, and notes on what had to change."""
    data = {}
    notes = []
    for comparison in comparisons:
        tasks = comparison.tasks
        methods = sorted(comparison.methods)
        cells = [task.scored[method].runs for task in tasks for method in methods]
        runs = [run for cell in cells for run in cell]
        seeds = {len(cell) for cell in cells}
        points = {max(1, int(np.count_nonzero(run.evaluations[:, 0]))) for run in runs}
        metrics = _shared_metrics(runs)
        data[f"comparison_{comparison.number}"] = {
            task_name: {
                method_name: {
                    f"run_{i}": _entries(run, min(points), metrics)
                    for i, run in enumerate(task.scored[method].runs[: min(seeds)], 1)
                }
                for method_name, method in zip(_names(methods), methods, strict=True)
            }
            for task_name, task in zip(unique([task.label.lower() for task in tasks]), tasks, strict=True)
        }
        where = f"In marl-eval.json, comparison {comparison.number}"
        if len(seeds) > 1 or len(points) > 1:
            notes.append(
                f"marl-eval needs equal counts. {where} is cut to {min(seeds)} of each method's seeds and "
                f"{min(points)} of each run's evaluations after step 0."
            )
        if any(run.evaluations[0, 0] > 0.03 * run.evaluations[-1, 0] for run in runs):
            notes.append(f"{where} repeats the first evaluation at step 0 for the runs that have none there.")
        if not alike([int(run.evaluations[-1, 0]) for run in runs]):
            notes.append(
                f"{where} has runs of different lengths, which marl-eval draws at their mean length."
            )
    return data, notes


def _names(methods: list[str]) -> list[str]:
    """Rename the methods for marl-eval, which refuses commas and ignores case."""
    names = [method.replace(",", ";") for method in methods]
    numbered = unique([name.lower() for name in names])
    return [name if name.lower() == other else other for name, other in zip(names, numbered, strict=True)]


def _shared_metrics(runs: list[Record]) -> list[str]:
    """List the metrics that all runs have and reduced alike, less timings and marl-eval's `step_count`."""
    finite = [{name for name, table in run.series.items() if np.isfinite(table[:, 2]).all()} for run in runs]
    names = [name for name in set.intersection(*finite) if "second" not in name and "step_count" not in name]
    return sorted(name for name in names if len({run.reductions.get(name) for run in runs} - {None}) < 2)


def _entries(run: Record, points: int, metrics: list[str]) -> dict[str, Any]:
    """Pick step 0, and the evaluations that lie nearest to `points` evenly spaced steps."""
    evaluated = run.evaluations[:, 0]
    wanted = np.linspace(0, evaluated[-1], points + 1)
    steps = evaluated[np.abs(evaluated - wanted[:, None]).argmin(axis=1)]
    values = {name: np.interp(steps, run.series[name][:, 0], run.series[name][:, 2]) for name in metrics}
    steps[0] = 0
    entries = {
        f"step_{i + 1}": {"step_count": int(step)} | {name: [float(values[name][i])] for name in metrics}
        for i, step in enumerate(steps)
    }
    final = entries[f"step_{points + 1}"] | {"step_count": round(steps[-1] / points * (points + 2))}
    return entries | {"absolute_metrics": final}
