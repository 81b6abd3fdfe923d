"""Find the runs that folders, sweeps, curves files and other toolkits' results hold."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path

from marl.errors import InputError
from marl.reports.records import CURVES, Record, read_curves
from marl.reports.settings import shorten_paths
from marl.reports.sources import marl_eval, runs, sacred, spreadsheet
from marl.reports.sources.tasks import by_task


def read_sources(sources: list[Path]) -> list[Record]:
    """Read every run that these files and folders hold, in the order given."""
    found = [record for source in sources for record in _read_source(source.expanduser())]
    records = [record for run in found for record in by_task(run)]
    shorten_paths([record.settings for record in records if not record.origin])
    return records


def _read_source(source: Path) -> list[Record]:
    if source.is_file():
        with runs.reading(source), source.open("rb") as file:
            is_json = source.suffix.lower() == ".json" or file.read(100).lstrip().startswith(b"{")
        return _read_json(source) if is_json else spreadsheet.read_results(source)
    if not source.is_dir():
        raise InputError(
            f"{source} does not exist. Give a run, a folder of runs, a sweep, a {CURVES} or a CSV file."
        )
    folders = list(_folders(source, set()))
    found = {}
    for folder in folders:
        if (folder / "run.json").is_file():
            with runs.reading(folder):
                is_sacred = (folder / "config.json").is_file() and not (folder / "config.yaml").exists()
                found[folder.resolve()] = sacred.read_run(folder) if is_sacred else runs.read_run(folder)
    records = list(found.values())
    for folder in folders:
        if (folder / "sweep.json").is_file():
            records += runs.apply_plan(folder / "sweep.json", found)
    # An earlier report that lies among the runs must not bring back one that was removed since.
    for folder in [source] if records else folders:
        if (folder / CURVES).is_file():
            records += read_curves(folder / CURVES)
    if not records:
        raise InputError(
            f"{source} holds no run.json and no {CURVES}. Give a folder that `train`, `sweep` or EPyMARL "
            "wrote. A CSV or marl-eval file is given by its own name."
        )
    return records


def _read_json(path: Path) -> list[Record]:
    with runs.reading(path):
        data = json.loads(path.read_bytes())
        if marl_eval.has_layout(data):
            return marl_eval.read_results(data)
    if isinstance(data, dict) and "format_version" in data:
        return read_curves(path)
    raise InputError(
        f"{path} is neither a report's {CURVES} nor in marl-eval's layout. Give the folder of a run or of "
        "Sacred's logs, or write the results as a CSV file with the columns method, task, seed, step, value."
    )


def _folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Walk `folder` and all below it, through links too, but not into runs."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"Cannot read {folder}, which may hold runs. Fix its permissions.")
    yield folder
    if not (folder / "run.json").is_file():
        for inner in sorted(filter(Path.is_dir, folder.iterdir())):
            yield from _folders(inner, seen)
