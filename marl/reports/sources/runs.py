"""Read our own runs, and the plans of the sweeps that made them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from marl.config.metric import short_name
from marl.config.yaml_file import read_mapping
from marl.errors import InputError, RunError
from marl.files import read_json
from marl.reports.records import MISSING, Record, as_series
from marl.reports.reductions import LAST, SUM
from marl.reports.settings import code_settings, from_config, identity
from marl.store import migrate
from marl.store.metrics import read_rows

_SWEEP_FORMAT = 1  # the newest that is understood here
_FOLDERS = re.compile(r"(?<![^\s'\"(=])(?:/|[A-Za-z]:\\)(?:[^\s/\\]+[/\\])+")  # of an absolute path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` into a message that names it."""
    remedy = "Restore it from a copy, or leave its folder out."
    try:
        yield
    except InputError:
        raise
    except RunError as error:
        raise InputError(str(error)) from None
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. {remedy}") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is missing. {remedy}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}. {remedy}") from None


def read_run(folder: Path) -> Record:
    """Read the run that `train` wrote in `folder`, finished or not."""
    record = migrate.upgraded_record(read_json(folder / "run.json", migrate.FORMAT_VERSION))
    config = read_mapping(folder / "config.yaml").values
    with reading(folder / "metrics.jsonl"):
        logged = _read_metrics(folder / "metrics.jsonl")
    reductions = _reduce(logged, record.get("summed", {}))
    names = _short_names(logged)
    settings = from_config(config)
    spec = record.get("env_spec", {})
    time_limit = spec.get("max_episode_steps") if _is_scored_where_trained(config) else None
    return Record(
        settings | code_settings(record.get("code", {}), settings),
        record["team_reward"],
        config["seed"],
        record["status"],
        {names[key]: table for key, table in logged.items()},
        episodes=config.get("eval_episodes") or 0,
        agents=len(spec.get("agents", [])),
        time_limit=time_limit or config.get("max_episode_steps") or 0,
        reductions={names[key]: reductions[key] for key in sorted(reductions)},
        warnings=[_FOLDERS.sub("", text) for text in record.get("warnings", [])],  # reports get passed on
        centralised=bool(record.get("centralised")),
        **_names(config, folder.absolute()),
    )


def _is_scored_where_trained(config: dict[str, Any]) -> bool:
    return all(config.get(f"eval_{key}") in (None, config.get(key)) for key in ("env", "env_args"))


def _read_metrics(path: Path) -> dict[str, np.ndarray]:
    """Read the step, seconds and value `[points, 3]` of each key."""
    logged: dict[str, dict[float, list[float]]] = {}
    for row in read_rows(path):
        for key in row.keys() - {"step", "seconds"}:
            logged.setdefault(key, {})[row["step"]] = [row["step"], row["seconds"], row[key]]
    return {key: as_series(list(rows.values())) for key, rows in logged.items()}


def _reduce(logged: dict[str, np.ndarray], summed: dict[str, int]) -> dict[str, str]:
    """Say of each key from the env's `info` whether it is a sum or the last step's.

    Args:
        logged: The curves by key. One that became a sum in mid-run gives its earlier points to a new key.
        summed: The names that the run sums, each with the step after which it has done so.
    """
    reductions = {}
    for key, table in list(logged.items()):
        match = re.fullmatch(r"(?:eval_)?info_(.+?)(?:_when_reported)?", key)
        is_count = key.endswith("_episodes") and key.removesuffix("_episodes") in logged
        if not match or is_count:
            continue
        since = summed.get(match[1])
        if since is None or (since and table[-1, 0] <= since):
            reductions[key] = LAST
            continue
        reductions[key] = SUM
        if since and table[0, 0] <= since:
            logged[key] = table[table[:, 0] > since]
            logged[f"{key}_at_last_step"] = table[table[:, 0] <= since]
            reductions[f"{key}_at_last_step"] = LAST
    return reductions


def _short_names(keys: Collection[str]) -> dict[str, str]:
    """Name each key as users do. If the env reports a `loss` too, training's becomes `train_loss`."""
    shortened = {short_name(key) for key in keys if short_name(key) != key}
    return {key: f"train_{key}" if key in shortened else short_name(key) for key in keys}


def _names(config: dict[str, Any], folder: PurePath) -> dict[str, Any]:
    """Find what a run calls itself and its score. A sweep writes the name of its config into its path."""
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
        started = {}
        absent = []
        for cell in sweep["cells"]:
            given = from_config(cell["config"])
            names = _names(cell["config"], PurePath(cell["path"]))
            if run := runs.get((path.parent / cell["path"]).resolve()):
                run.planned = True
                run.label = names["label"]
                started[identity(given)] = run
            else:
                absent.append(Record(given, None, cell["seed"], MISSING, planned=True, **names))
        missing = []
        for record in absent:
            like = started.get(identity(record.settings), record)
            missing.append(replace(record, settings=dict(like.settings), team_reward=like.team_reward))
        return missing
