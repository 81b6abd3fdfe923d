"""Put a report together, and write it."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from marl.config.metric import WIN_RATE
from marl.errors import InputError
from marl.files import atomic, new_path
from marl.reports import goals, tables, wording
from marl.reports.arrangement import Arrangement, arrange
from marl.reports.arrangement.metric import choose_metric
from marl.reports.comparisons import Comparison, compare, is_flat
from marl.reports.figures import comparisons as comparison_figures
from marl.reports.figures import curves
from marl.reports.figures.canvas import Looks, PaperFigure, method_looks
from marl.reports.formats import Table
from marl.reports.groups import Task, unique
from marl.reports.marl_eval import marl_eval
from marl.reports.page import Page, image
from marl.reports.records import CURVES, curves_text
from marl.reports.reductions import ReportedMetric
from marl.reports.sources import read_sources
from marl.reports.style import Style, read_style

log = logging.getLogger("marl")

_MOST_WARNINGS = 10
_SEEDS_FOR_INTERVAL = 5
Source = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Report:
    """What `marl.report` gives. In a notebook it shows its main figure and table.

    Attributes:
        figures: The matplotlib figures, by the stems of their files. `curves` has all tasks.
        tables: The tables, by the stems of their files. `results` has the methods by the tasks.
        metric: The name of the metric that they show.
        summary: How many tasks, methods and runs the report rests on.
        path: The folder that it was written to, if any.
    """

    figures: dict[str, Figure]
    tables: dict[str, Table]
    metric: str
    summary: str
    path: Path | None

    def __repr__(self) -> str:
        return f"<Report of {self.metric}. {self.summary}>"

    def _repr_html_(self) -> str:
        figure = self.figures["curves"]
        assert isinstance(figure, PaperFigure)
        return (
            image(figure, figure.to_bytes("png", dpi=150), self.summary)
            + self.tables["results"]._repr_html_()
        )


def report(
    sources: Source | Iterable[Source], out: Source | None = None, metric: str | None = None, **style: Any
) -> Report:
    """Turn runs into learning curves, tables and statistics across tasks.

    Args:
        sources: One or more runs, folders of runs, sweeps, curves files, CSV files, marl-eval files or
            folders of Sacred logs.
        out: A new or empty folder for the files. Without one, nothing is written.
        metric: Any logged number, such as `battle_won` or `loss`, with a leading minus if less is better.
            By default the runs' own `metric`, or else the return.
        style: `tasks`, `methods`, `labels`, `order`, `colors`, `band`, `bounds`, `references` and `math`, as
            in a style file. They override a file that is given as `style=`.
    """
    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else list(map(Path, sources))
    if not paths:
        raise InputError("There are no sources to report. Give a run, a sweep or a folder of runs.")
    folder = None if out is None else new_path(Path(out), "--out", folder=True)
    look = read_style(style.pop("style", None), style)
    records = read_sources(paths)
    chosen = choose_metric(records, metric)
    arrangement = arrange(records, chosen, look)
    tasks = arrangement.tasks
    _warn_of_problems(tasks)
    comparisons = compare(tasks)
    exported, notes = marl_eval(comparisons)
    for task in filter(is_flat, tasks):
        notes.append(f"Every evaluation on {task.label} is the same, so it is in no comparison.")
        log.warning(notes[-1])
    page = _page(arrangement, look, comparisons, notes)
    if folder:
        kept = [record for task in tasks for group in task.groups for record in group.records]
        files = {CURVES: curves_text(kept).encode(), "marl-eval.json": json.dumps(exported).encode() + b"\n"}
        for name, data in (files | page.files()).items():  # all is drawn before anything is written
            with atomic(folder / name, new=True) as temporary:
                temporary.write_bytes(data)
    return Report(dict(page.figures), page.tables, str(chosen), _summary(tasks), folder)


def _warn_of_problems(tasks: list[Task]) -> None:
    problems = [
        f"{method} on {task}, seed {seed}: {why}." for task, method, seed, why in tables.problems(tasks).rows
    ]
    if not any(task.scored for task in tasks):
        raise InputError(
            f"No run has finished with an evaluation, so there is nothing to report. {problems[0]} "
            "Wait for the runs, or resume them."
        )
    for task, method, seeds, text in tables.warnings(tasks).rows:
        problems.append(f"{method} on {task}, seed {seeds}: {text}")
    for problem in problems[:_MOST_WARNINGS]:
        log.warning(problem)
    if len(problems) > _MOST_WARNINGS:
        log.warning(f"The report lists {len(problems) - _MOST_WARNINGS} more.")


def _usual_band(tasks: list[Task]) -> str:
    """Choose the default band. With up to four seeds, Student's interval would fill the plot."""
    fewest = min(len(group.runs) for task in tasks for group in task.scored.values())
    return "interval" if fewest >= _SEEDS_FOR_INTERVAL else "stderr"


def _summary(tasks: list[Task]) -> str:
    groups = [group for task in tasks for group in task.groups]
    runs = sum(len(group.runs) for group in groups)
    methods = len({group.label for group in groups})
    absent = sum(len(group.expected) for group in groups) - runs
    return f"Tasks: {len(tasks)}. Methods: {methods}. Finished runs: {runs}. Missing or unfinished: {absent}."


def _page(arrangement: Arrangement, style: Style, comparisons: list[Comparison], notes: list[str]) -> Page:
    page = Page(style.formulas)
    tasks = arrangement.tasks
    looks = method_looks(arrangement)
    band = style.band or _usual_band(tasks)
    page.say("Report", "h1")
    page.say(_summary(tasks))
    page.table(tables.problems(tasks))
    page.table(tables.warnings(tasks))
    _add_overview(page, "curves", "results", list(map(goals.with_baselines, tasks)), looks, band)
    page.table(goals.gains(tasks))
    page.table(goals.limits(tasks))
    for i, limited in enumerate(goals.by_limited_number(tasks), 1):
        _add_overview(page, f"limit-{i}", f"limit-{i}", limited, looks, band)
    if not tasks[0].metric.is_win_rate:
        by_win_rate = [task.under(ReportedMetric(WIN_RATE)) for task in tasks]
        _add_overview(page, "win-rate", "win-rate", by_win_rate, looks, band)
    page.table(tables.scores(tasks))
    _add_each_task(page, list(map(goals.with_baselines, tasks)), looks, band)
    for comparison in comparisons:
        if len(comparison.tasks) > 1 or len(comparison.methods) > 1:
            _add_comparison(page, comparison, looks)
    page.table(tables.normalisation(tasks))
    page.table(tables.methods(tasks))
    for note in notes:
        page.say(note)
    return page


def _add_overview(page: Page, figure: str, table: str, tasks: list[Task], looks: Looks, band: str) -> None:
    """Add the figure and the table for a paper, under these names, if any run has the tasks' metric."""
    tasks = [task for task in tasks if task.scored]
    if not tasks:
        return
    methods = [method for method in looks if any(method in task.scored for task in tasks)]
    caption = wording.caption(tasks, band, in_table=False)
    page.say(f"Learning curves: {tasks[0].metric.title}", "h2")
    page.figure(figure, curves.all_tasks(tasks, looks, band), caption)
    page.say(caption)
    page.table(tables.results(table, tasks, methods, band), "h3")


def _add_each_task(page: Page, tasks: list[Task], looks: Looks, band: str) -> None:
    page.say("Each task, by step and by time", "h2")
    page.say("Wall time is the seeds' mean time to each evaluation. It depends on the machine and its load.")
    stems = [re.sub(r"[^a-z0-9_]+", "-", task.label.lower())[:80].strip("-") or "task" for task in tasks]
    for task, stem in zip(tasks, unique(stems, "{}--{}"), strict=True):
        what = f"The {task.metric.title} on {task.label}"
        if task.scored:
            page.say(task.label, "h3")
            page.figure(f"{stem}-by-step", curves.one_task(task, looks, band), f"{what} by step")
        if curves.timed(task):
            figure = curves.one_task(task, looks, band, by_time=True)
            page.figure(f"{stem}-by-time", figure, f"{what} by wall time")


def _add_comparison(page: Page, comparison: Comparison, looks: Looks) -> None:
    name = f"comparison-{comparison.number}"
    page.say(f"Comparison {comparison.number}", "h2")
    page.say("The methods with a finished run on each of the tasks named below.")
    page.table(tables.iqm(comparison), "h3")
    page.figure(f"{name}-iqm", comparison_figures.iqm(comparison, looks), "Interquartile means")
    page.figure(f"{name}-profiles", comparison_figures.profiles(comparison, looks), "Performance profiles")
    if comparison.improvement:
        page.table(tables.improvement(comparison), "h3")
        figure = comparison_figures.improvement(comparison, looks)
        page.figure(f"{name}-improvement", figure, "Probabilities of improvement")
