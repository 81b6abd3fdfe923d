"""Find the runs that folders, sweeps and curves files hold."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from marl.config.yaml_file import read_mapping
from marl.errors import InputError
from marl.files import read_json
from marl.reports.records import CURVES, MISSING, Record, read_curves
from marl.reports.settings import from_config, identity, shorten_paths

_RUN_FORMAT = _SWEEP_FORMAT = 1  # the newest that are understood here


def read_sources(sources: list[Path]) -> list[Record]:
    """Every run that these files and folders hold, in the order given."""
    records = [record for source in sources for record in _read_source(source.expanduser())]
    shorten_paths([record.settings for record in records])
    return records


def _read_source(source: Path) -> list[Record]:
    if source.is_file():
        return read_curves(source)
    if not source.is_dir():
        raise InputError(f"{source} does not exist. Give a run, a folder of runs, a sweep or a {CURVES}.")
    folders = list(_folders(source, set()))
    runs = {folder.resolve(): _read_run(folder) for folder in folders if (folder / "run.json").is_file()}
    records = list(runs.values())
    for folder in folders:
        if (folder / "sweep.json").is_file():
            records += _missing(folder / "sweep.json", runs)
    # An earlier report that lies among the runs must not bring back one that was removed since.
    for folder in [source] if records else folders:
        if (folder / CURVES).is_file():
            records += read_curves(folder / CURVES)
    if not records:
        raise InputError(
            f"{source} holds no run.json and no {CURVES}. Give a folder that `train` or `sweep` wrote."
        )
    return records


def _folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """`folder` and all below it, through links too, but not into runs."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"Cannot read {folder}, which may hold runs. Fix its permissions.")
    yield folder
    if not (folder / "run.json").is_file():
        for inner in sorted(filter(Path.is_dir, folder.iterdir())):
            yield from _folders(inner, seen)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    remedy = "Restore it from a copy, or leave its folder out."
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is missing. {remedy}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}. {remedy}") from None


def _read_run(folder: Path) -> Record:
    record, metrics = read_json(folder / "run.json", _RUN_FORMAT), folder / "metrics.jsonl"
    with _reading(metrics):
        lines = (
            metrics.read_bytes().split(b"\n")[:-1] if metrics.exists() else []
        )  # the last may be unfinished
        rows = [
            [row["step"], row["seconds"], row["eval_return_mean"]]
            for row in map(json.loads, filter(bytes.strip, lines))
            if "eval_return_mean" in row
        ]
    with _reading(folder):
        config = read_mapping(folder / "config.yaml").values
        about = record["team_reward"], config["seed"], record["status"]
        return Record(from_config(config), *about, rows, episodes=config.get("eval_episodes") or 0)


def _missing(path: Path, runs: dict[Path, Record]) -> list[Record]:
    """Mark a sweep's runs as planned, and give the missing ones, with the settings of another seed."""
    sweep = read_json(path, _SWEEP_FORMAT)
    with _reading(path):
        cells = [
            (cell["seed"], from_config(cell["config"]), runs.get((path.parent / cell["path"]).resolve()))
            for cell in sweep["cells"]
        ]
        started = {identity(given): run for _, given, run in cells if run}
        missing = []
        for seed, given, run in cells:
            if run:
                run.planned = True
            elif like := started.get(identity(given)):
                missing.append(Record(dict(like.settings), like.team_reward, seed, MISSING, planned=True))
            else:
                missing.append(Record(given, None, seed, MISSING, planned=True))
        return missing
