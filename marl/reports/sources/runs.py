"""Read our own runs, and the plans of the sweeps that made them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from marl.config.metric import short_name
from marl.config.yaml_file import read_mapping
from marl.errors import InputError
from marl.files import read_json
from marl.reports.records import MISSING, Record, as_series
from marl.reports.settings import from_config, identity

_RUN_FORMAT = _SWEEP_FORMAT = 1  # the newest that are understood here


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` into a message that names it."""
    remedy = "Restore it from a copy, or leave its folder out."
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. {remedy}") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is missing. {remedy}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}. {remedy}") from None


def read_run(folder: Path) -> Record:
    """The run that `train` wrote in `folder`, finished or not."""
    record = read_json(folder / "run.json", _RUN_FORMAT)
    config = read_mapping(folder / "config.yaml").values
    with reading(folder / "metrics.jsonl"):
        series = _read_series(folder / "metrics.jsonl")
    return Record(
        from_config(config),
        record["team_reward"],
        config["seed"],
        record["status"],
        series,
        episodes=config.get("eval_episodes") or 0,
        **_names(config, folder.absolute()),
    )


def _read_series(path: Path) -> dict[str, np.ndarray]:
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # the last may be unfinished
    logged: dict[str, dict[int, list[float]]] = {}
    for row in map(json.loads, filter(bytes.strip, lines)):
        for key in row.keys() - {"step", "seconds"}:
            logged.setdefault(key, {})[row["step"]] = [row["step"], row["seconds"], row[key]]
    # An env may report a number under a name that training logs too, such as `loss`.
    shortened = {short_name(key) for key in logged if short_name(key) != key}
    return {
        f"train_{key}" if key in shortened else short_name(key): as_series(list(rows.values()))
        for key, rows in logged.items()
    }


def _names(config: dict[str, Any], folder: PurePath) -> dict[str, Any]:
    """What a run calls itself and its score. A sweep writes the name of its config into its path."""
    configs = [part.removeprefix("config=") for part in folder.parts if part.startswith("config=")]
    return {
        "label": str(config.get("label") or ""),
        "config_name": configs[-1] if configs else "",
        "own_metric": config.get("metric") or "",
    }


def apply_plan(path: Path, runs: dict[Path, Record]) -> list[Record]:
    """Mark the runs of the sweep file at `path` as planned, and give those that are missing.

    A missing run takes the settings of another seed, if one has started. A run takes the plan's label,
    which may be newer than its own.
    """
    sweep = read_json(path, _SWEEP_FORMAT)
    with reading(path):
        started, absent = {}, []
        for cell in sweep["cells"]:
            given = from_config(cell["config"])
            names = _names(cell["config"], PurePath(cell["path"]))
            if run := runs.get((path.parent / cell["path"]).resolve()):
                run.planned, run.label = True, names["label"]
                started[identity(given)] = run
            else:
                absent.append(Record(given, None, cell["seed"], MISSING, planned=True, **names))
        missing = []
        for record in absent:
            like = started.get(identity(record.settings), record)
            missing.append(replace(record, settings=dict(like.settings), team_reward=like.team_reward))
        return missing
