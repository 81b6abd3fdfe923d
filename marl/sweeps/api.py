"""Run a sweep, what is left of it, or one of its cells."""

from __future__ import annotations

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl.algorithms import parse_config
from marl.api.runs import Run
from marl.errors import InputError, RunError
from marl.extras import require
from marl.runners.ray.connection import check_address, connected
from marl.sweeps.folder import Cell, SweepFolder
from marl.sweeps.job import DONE, runtime_of
from marl.sweeps.processes import Workers
from marl.sweeps.schedule import Job, Launch, Scheduler
from marl.sweeps.spec import Point, Sweep
from marl.sweeps.status import columns, run_status, tally
from marl.training.progress import ProgressView
from marl.training.signals import Stopped, StopRequest

if TYPE_CHECKING:
    from marl.sweeps.search import Searcher

log = logging.getLogger("marl")

Source = str | os.PathLike[str] | Mapping[str, Any]
_SECONDS_FOR_LOCK = 120  # the jobs of an array take turns to add the plan to their folder


@dataclass(frozen=True, repr=False)
class SweepResult:
    """What `marl.sweep` gives. It can stand wherever the path of its folder can.

    Attributes:
        path: The sweep's folder.
        runs: Its finished and pruned runs.
        best: The settings of a search's best trial, for `marl.train(**best)`. None for a grid.
        summary: What the command prints at its end.
    """

    path: Path
    runs: list[Run]
    best: dict[str, Any] | None
    summary: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<{self.summary}>"


@dataclass
class Outcome:
    """A sweep's result, and why each failed run failed."""

    result: SweepResult
    failures: dict[Path, str]
    lacks_winner: bool = False  # a search in which no trial finished within its limits

    @property
    def errors(self) -> list[str]:
        return [
            f"{run} failed: {cause}\n  Its output is in {run}.log" for run, cause in self.failures.items()
        ]


def sweep(
    sweep: Source,
    *,
    out: str | os.PathLike[str],
    jobs: int = 1,
    index: int | None = None,
    ray_address: str | None = None,
    progress: bool = True,
) -> SweepResult:
    """Train a grid of settings, or search for the best, over seeds. Called again, it does what is left.

    Args:
        sweep: A YAML file, the name of a shipped sweep, or a dict with a file's keys. In a dict, a setting
            that names code may be the class or the factory itself, even one from a notebook's cell.
        out: A new folder, or this sweep's own.
        jobs: How many runs train at a time, each in a worker process.
        index: Train only this cell of a grid, counting from 0.
        ray_address: Train each run on a node of this Ray cluster.
        progress: Whether to show progress on stderr.

    Raises:
        RunError: Some runs failed. The others have been trained.
    """
    outcome = run_sweep(sweep, Path(out), jobs, ray_address, index, progress)
    if outcome.failures:
        raise RunError("\n".join([outcome.result.summary, *outcome.errors]))
    return outcome.result


def run_sweep(
    source: Source,
    out: Path,
    jobs: int = 1,
    ray_address: str | None = None,
    index: int | None = None,
    progress: bool = True,
) -> Outcome:
    """Do what `sweep` does, but return the failures instead of raising them."""
    if not isinstance(jobs, int) or jobs < 1:
        raise InputError(f"jobs must be a whole number above 0; got {jobs!r}.")
    spec = Sweep(source)
    with closing(Workers(spec.objects)) as workers, ExitStack() as stack:
        searcher, folder = _prepare(spec, out, ray_address, index, workers)
        launch = stack.enter_context(_placement(workers, ray_address))
        if index is None:
            stack.enter_context(folder.locked())
        else:
            cells = [_join(spec, folder)[index]]
        stop = stack.enter_context(StopRequest())
        view = stack.enter_context(ProgressView(progress, seconds_between_lines=30))
        scheduler = Scheduler(folder, jobs, launch, view, stop)
        best = None
        verdict: list[str] = []
        try:
            if searcher:
                best, verdict = searcher.run(folder, scheduler)
                cells = folder.cells(planned=True)
            elif index is None:
                cells = _place(spec, folder)
                folder.save()
                scheduler.run(cells)
            else:
                scheduler.run(cells)
        except Stopped:
            view.say("Stopped. The same command goes on from here.")
            raise stop.exception() from None
    if others := folder.cells(planned=False):
        log.warning(
            f"Runs that the sweep no longer asks for are kept: {len(others)}, such as {others[0].path}."
        )
    statuses = {cell.path: folder.status(cell) for cell in cells}
    found = Counter(statuses.values())
    counts = {"finished": found["finished"], "pruned": found["stopped"], "failed": len(scheduler.failures)}
    summary = "\n".join([f"Runs in {folder.path}: {tally(counts)}.", *verdict])
    runs = [Run(folder.path / path) for path, status in statuses.items() if status in DONE]
    failures = {folder.path / path: cause for path, cause in sorted(scheduler.failures.items())}
    return Outcome(
        SweepResult(folder.path.absolute(), runs, best, summary), failures, bool(searcher) and best is None
    )


def dry_run(source: Source, out: Path, ray_address: str | None = None, index: int | None = None) -> str:
    """Check a sweep as `run_sweep` would, and list its cells by index. Nothing is written."""
    spec = Sweep(source)
    with closing(Workers(spec.objects)) as workers:
        _, folder = _prepare(spec, out, ray_address, index, workers)
    if spec.search:
        most = spec.search.trials * len(spec.seeds)
        return f"A search of {spec.search.trials:,} trials, with up to {most:,} runs. Its settings are valid."
    cells = _place(spec, folder)
    table = [
        [
            str(i),
            cell.path,
            f"{parse_config(point.document).steps:,} steps",
            run_status(folder.run(cell)).status,
        ]
        for i, (cell, (point, _)) in enumerate(zip(cells, spec.grid_runs, strict=True))
        if index in (None, i)
    ]
    return "\n".join([*columns(table), f"Runs: {len(cells):,}. --index takes 0 to {len(cells) - 1}."])


def _prepare(
    spec: Sweep, out: Path, ray_address: str | None, index: int | None, workers: Workers
) -> tuple[Searcher | None, SweepFolder]:
    """Read the sweep's folder, and refuse whatever can be known to fail."""
    searcher = None
    points = spec.points
    seeds = spec.seeds
    if index is not None:
        point, seed = _indexed(spec, index)
        points = [point]
        seeds = [seed]
    elif spec.search:
        require("tune", "A sweep with `search`", "optuna")
        from marl.sweeps.search import Searcher

        searcher = Searcher(spec)
        points = searcher.samples
    folder = SweepFolder(out)
    if folder.has_runs() and bool(folder.search) != bool(searcher):
        raise InputError(f"{folder.path} holds a {'grid' if searcher else 'search'}. Choose another --out.")
    if searcher:
        folder.check_code(folder.recorded, spec.objects)
    if ray_address:
        _check_cluster(spec, points, ray_address)
    _check(spec, points, seeds, folder, workers)
    return searcher, folder


def _indexed(spec: Sweep, index: int) -> tuple[Point, int]:
    if spec.search:
        raise InputError(
            "--index is for a grid: a search chooses each trial from the results of earlier ones. "
            "Run it as one job, with --jobs."
        )
    count = len(spec.grid_runs)
    if not isinstance(index, int) or not 0 <= index < count:
        raise InputError(f"--index counts this sweep's {count:,} runs from 0 to {count - 1}; got {index!r}.")
    return spec.grid_runs[index]


def _place(spec: Sweep, folder: SweepFolder) -> list[Cell]:
    cells = folder.place([(point.choices, point.settings(seed)) for point, seed in spec.grid_runs])
    folder.check_code(cells, spec.objects)
    return cells


def _join(spec: Sweep, folder: SweepFolder) -> list[Cell]:
    """List all cells of a grid that several processes share. The first process saves the plan."""
    folder.read()
    with suppress(InputError):  # what was read may be out of date already; under the lock it is not
        cells = _place(spec, folder)
        if folder.is_saved():
            return cells
    with folder.locked(_SECONDS_FOR_LOCK):
        cells = _place(spec, folder)
        folder.save()
    return cells


@contextmanager
def _placement(workers: Workers, ray_address: str | None) -> Iterator[Launch]:
    def launch(arguments: dict[str, Any], log: Path) -> Job:
        return workers.start("train", arguments, log, runtime_of(arguments["settings"], arguments["out"]))

    if not ray_address:
        yield launch
        return
    workers.close()
    with connected(ray_address):
        from marl.sweeps.remote import RemoteJob

        yield RemoteJob


def _check_cluster(spec: Sweep, points: list[Point], address: str) -> None:
    check_address(address)
    if spec.objects:
        raise InputError(
            f"A sweep on Ray cannot take {next(iter(spec.objects))} as an object. Name it as file.py:Name."
        )
    if any(parse_config(point.document).runner == "ray" for point in points):
        raise InputError(
            "--ray-address puts each whole run on a node, and `runner: ray` keeps its learner here with "
            "actors on the cluster. Use one of the two."
        )


def _check(spec: Sweep, points: list[Point], seeds: list[int], folder: SweepFolder, workers: Workers) -> None:
    """Try the settings of the runs that have not begun against their envs, in a worker that trains next."""
    by_runtime: dict[Any, list[tuple[str, dict[str, Any]]]] = {}
    for point in points:
        if not all(folder.has_begun(point.settings(seed)) for seed in seeds):
            settings = point.settings(seeds[0])
            by_runtime.setdefault(runtime_of(settings), []).append((point.label, settings))
    for runtime, candidates in reversed(by_runtime.items()):  # the last worker suits the first run
        is_whole = len(candidates) == len(points if spec.search else spec.points) and not folder.has_runs()
        arguments = {"out": str(folder.path), "candidates": candidates, "is_whole": is_whole}
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            closing(workers.start("check", arguments, Path(scratch, "log"), runtime)) as job,
        ):
            if failure := job.failure():
                raise InputError(failure)
