"""Run a sweep, or what is left of it."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from marl.algorithms import parse_config
from marl.errors import InputError
from marl.extras import require
from marl.runners.ray.connection import check_address, connected
from marl.sweeps.folder import SweepFolder
from marl.sweeps.processes import Process
from marl.sweeps.progress import SweepView
from marl.sweeps.schedule import Launch, Scheduler
from marl.sweeps.spec import Point, Sweep
from marl.training.signals import Stopped, StopRequest

log = logging.getLogger("marl")


@dataclass
class Outcome:
    """What a sweep prints at its end, and why each failed run failed."""

    summary: str
    failures: dict[Path, str]


def run_sweep(source: str | Path, out: str | Path, jobs: int = 1, ray_address: str | None = None) -> Outcome:
    """Train the sweep in `source` into `out`, `jobs` runs at a time, here or on a Ray cluster."""
    sweep, searcher = Sweep(source), None
    if sweep.search:
        require("tune", "A sweep with `search`", "optuna")
        from marl.sweeps.search import Searcher

        searcher = Searcher(sweep)
    folder = SweepFolder(out)
    points = searcher.samples if searcher else sweep.points
    if ray_address:
        _check_cluster(points, ray_address)
    _check(points, sweep.seeds, folder)
    with _placement(ray_address) as launch, folder.locked(), StopRequest() as stop, SweepView() as view:
        if folder.has_runs() and bool(folder.search) != bool(searcher):
            raise InputError(
                f"{folder.path} holds a {'grid' if searcher else 'search'}. Choose another --out."
            )
        scheduler, verdict = Scheduler(folder, jobs, launch, view, stop), []
        try:
            if searcher:
                verdict = [searcher.run(folder, scheduler)]
            else:
                # Seed by seed, so that a sweep which is cut short has something of every combination.
                cells = folder.place([(p.choices, p.settings(s)) for s in sweep.seeds for p in sweep.points])
                folder.save()
                scheduler.run(cells)
        except Stopped:
            view.say("Stopped. The same command goes on from here.")
            raise stop.exception() from None
    if others := folder.cells(planned=False):
        log.warning(
            f"Runs that the sweep no longer asks for are kept: {len(others)}, such as {others[0].path}."
        )
    counts = Counter(folder.status(cell) for cell in folder.cells(planned=True))
    tally = {"finished": counts["finished"], "pruned": counts["stopped"], "failed": len(scheduler.failures)}
    summary = f"Runs in {folder.path}: {', '.join(f'{n} {what}' for what, n in tally.items() if n)}."
    failures = {folder.path / path: cause for path, cause in sorted(scheduler.failures.items())}
    return Outcome("\n".join([summary, *verdict]), failures)


@contextmanager
def _placement(ray_address: str | None) -> Iterator[Launch]:
    if not ray_address:
        yield partial(Process, "train")
        return
    with connected(ray_address):
        from marl.sweeps.remote import RemoteJob

        yield RemoteJob


def _check_cluster(points: list[Point], address: str) -> None:
    check_address(address)
    if any(parse_config(point.document).runner == "ray" for point in points):
        raise InputError(
            "--ray-address puts each whole run on a node, and `runner: ray` keeps its learner here with "
            "actors on the cluster. Use one of the two."
        )


def _check(points: list[Point], seeds: list[int], folder: SweepFolder) -> None:
    """Try the settings of the runs that have not begun against their envs."""
    new = [point for point in points if not all(folder.has_begun(point.settings(seed)) for seed in seeds)]
    if not new:
        return
    arguments = {"out": str(folder.path), "candidates": [(p.label, p.settings(seeds[0])) for p in new]}
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Process("check", arguments, Path(scratch, "log"))) as process,
    ):
        if failure := process.failure():
            raise InputError(failure)
