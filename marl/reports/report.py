"""Put a report together, and write it."""

from __future__ import annotations

import json
import logging
import re
from pathlib import Path

from marl.errors import InputError
from marl.files import atomic, new_path
from marl.reports import figures, tables
from marl.reports.comparisons import Comparison, compare, is_flat
from marl.reports.groups import Task, arrange, unique
from marl.reports.marl_eval import marl_eval
from marl.reports.page import Page
from marl.reports.records import CURVES, curves_text
from marl.reports.sources import read_sources

log = logging.getLogger("marl")

_MOST_WARNINGS = 10


def write_report(sources: list[Path], out: Path) -> str:
    """Write into a new or empty folder, once all is drawn, and say what the report rests on."""
    out = new_path(out, "--out", folder=True)
    tasks = arrange(read_sources(sources))
    problems = [
        f"{method} on {task}, seed {seed}: {why}." for task, method, seed, why in tables.problems(tasks).rows
    ]
    if not any(task.scored for task in tasks):
        raise InputError(
            f"No run has finished with an evaluation, so there is nothing to report. {problems[0]} "
            "Wait for the runs, or resume them."
        )
    for problem in problems[:_MOST_WARNINGS]:
        log.warning(problem)
    if len(problems) > _MOST_WARNINGS:
        log.warning(f"The report lists {len(problems) - _MOST_WARNINGS} more.")
    comparisons = compare(tasks)
    exported, notes = marl_eval(comparisons)
    for task in filter(is_flat, tasks):
        notes.append(f"Every evaluation on {task.label} is the same, so it is in no comparison.")
        log.warning(notes[-1])
    records = [record for task in tasks for group in task.groups for record in group.records]
    files = {CURVES: curves_text(records).encode(), "marl-eval.json": json.dumps(exported).encode() + b"\n"}
    for name, data in (files | _page(tasks, comparisons, notes).files()).items():
        with atomic(out / name) as temporary:
            temporary.write_bytes(data)
    return _summary(tasks)


def _summary(tasks: list[Task]) -> str:
    groups = [group for task in tasks for group in task.groups]
    runs, methods = sum(len(group.runs) for group in groups), len({group.label for group in groups})
    absent = sum(len(group.expected) for group in groups) - runs
    return f"Tasks: {len(tasks)}. Methods: {methods}. Finished runs: {runs}. Missing or unfinished: {absent}."


def _page(tasks: list[Task], comparisons: list[Comparison], notes: list[str]) -> Page:
    page, styles = Page(), figures.method_styles(tasks)
    page.say("Report", "h1")
    page.say(_summary(tasks))
    page.table(tables.problems(tasks))
    page.table(tables.scores(tasks))
    page.say("Learning curves", "h2")
    page.say("Wall time is the seeds' mean time to each evaluation. It depends on the machine and its load.")
    stems = [re.sub(r"[^a-z0-9_]+", "-", task.label.lower())[:80].strip("-") or "task" for task in tasks]
    for task, stem in zip(tasks, unique(stems, "{}--{}"), strict=True):
        if task.scored:
            page.say(task.label, "h3")
            page.figure(f"{stem}-by-step", figures.curves(task, styles, by_time=False))
            page.figure(f"{stem}-by-time", figures.curves(task, styles, by_time=True))
    for comparison in comparisons:
        if len(comparison.tasks) > 1 or len(comparison.methods) > 1:
            _add_comparison(page, comparison, styles)
    page.table(tables.normalisation(tasks))
    page.table(tables.methods(tasks))
    for note in notes:
        page.say(note)
    return page


def _add_comparison(page: Page, comparison: Comparison, styles: figures.Styles) -> None:
    name = f"comparison-{comparison.number}"
    page.say(f"Comparison {comparison.number}", "h2")
    page.say("The methods with a finished run on each of the tasks named below.")
    page.table(tables.iqm(comparison), "h3")
    page.figure(f"{name}-iqm", figures.iqm(comparison, styles))
    page.figure(f"{name}-profiles", figures.profiles(comparison, styles))
    if comparison.improvement:
        page.table(tables.improvement(comparison), "h3")
        page.figure(f"{name}-improvement", figures.improvement(comparison, styles))
