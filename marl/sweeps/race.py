"""Race a few recipes for a share of a budget of time, as the runs of a sweep."""

from __future__ import annotations

import logging
import os
from contextlib import closing
from pathlib import Path
from typing import Any

from marl.config.metric import EXCESS, Metric, evaluation_text
from marl.config.objects import passed
from marl.errors import InputError
from marl.store.folder import RunFolder
from marl.store.metrics import read_rows
from marl.sweeps.folder import SweepFolder
from marl.sweeps.job import runtime_of
from marl.sweeps.processes import Workers
from marl.sweeps.schedule import Job, Scheduler
from marl.training import final
from marl.training.callbacks import Deadline
from marl.training.progress import ProgressView
from marl.training.signals import Stopped, StopRequest

log = logging.getLogger("marl")

_MOST_ENTRANTS = 4
_SHORTEST_HEAT = 20.0  # seconds


def plan_heats(recipes: int, seconds: float) -> tuple[int, int, float]:
    """Choose how many of the `recipes` race, how many at a time, and each one's seconds."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = min(cores, _MOST_ENTRANTS)
    entrants = min(recipes, _MOST_ENTRANTS)
    heats = min(-(-entrants // jobs), int(seconds / _SHORTEST_HEAT))
    return max(min(entrants, heats * jobs), 1), jobs, seconds / max(heats, 1)


def race(
    entrants: dict[str, dict[str, Any]], out: Path, jobs: int, seconds: float
) -> tuple[RunFolder, list[str]]:
    """Train each of the `entrants` for `seconds`. Give the winner's run, and a line on each one's result.

    The first is the favourite, and only a lead beyond the noise of the scores takes the race from it.
    """
    folder = SweepFolder(out)
    cells = folder.place([({"recipe": i}, settings) for i, settings in enumerate(entrants.values())])
    folder.save()
    objects = passed(value for settings in entrants.values() for value in settings.values())
    with closing(Workers(objects)) as workers, StopRequest() as stop, ProgressView(False) as view:

        def launch(arguments: dict[str, Any], output: Path) -> Job:
            # A worker's first entrant also waits for TensorFlow to load, so starting does not count.
            timed = arguments | {
                "watch": Deadline(seconds, arguments["settings"]["steps"], counts_start=False)
            }
            return workers.start("train", timed, output, runtime_of(arguments["settings"]))

        scheduler = Scheduler(folder, jobs, launch, view, stop)
        try:
            scheduler.run(cells)
        except Stopped:
            raise stop.exception() from None
    finishers = [cell for cell in cells if cell.path not in scheduler.failures]
    if not finishers:
        raise InputError(scheduler.failures[cells[0].path])

    metric = Metric.parse(cells[0].config.get("metric"))
    rows = {cell.path: read_rows(folder.run(cell).metrics_file)[-1] for cell in finishers}
    winner, *others = finishers
    for cell in others:
        if _leads(rows[cell.path], rows[winner.path], metric):
            winner = cell
    lines = []
    for name, cell in zip(entrants, cells, strict=True):
        row = rows.get(cell.path)
        result = f"{evaluation_text(metric, row)} after {row['step']:,} steps" if row else "failed"
        cause = scheduler.failures.get(cell.path, "").partition("\n")[0]
        lines.append(f"{'won' if cell is winner else 'lost'}: {name}: {result}{cause and f': {cause}'}")
    return folder.run(winner), lines


def _leads(one: dict[str, float], other: dict[str, float], metric: Metric) -> bool:
    """Tell whether `one` evaluation is clearly ahead. Keeping nearer to the limits comes first."""
    if metric.key not in one or metric.key not in other:
        return metric.key in one
    if one.get(EXCESS, 0) != other.get(EXCESS, 0):
        return one.get(EXCESS, 0) < other.get(EXCESS, 0)
    return final.beats(one, other, metric)
