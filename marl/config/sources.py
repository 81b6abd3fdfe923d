"""Gather raw settings from a file, flags and keywords. Later sources win."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from marl.config.metric import RETURN, Metric
from marl.config.objects import CODE_KEYS, WRAPPER_KEYS, own_wrapper_args
from marl.config.same_name import is_same
from marl.config.yaml_file import Document, read_mapping, read_value
from marl.errors import InputError
from marl_envs.loading.names import nearest

log = logging.getLogger("marl")

_PACKAGE = Path(__file__).resolve().parents[1]


def shipped_path(name: str) -> Path:
    """Find a shipped file or folder. A wheel holds it inside the package, and a checkout beside it."""
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.parent / name


def shipped_configs(subfolder: str = "") -> dict[str, Path]:
    """Find the shipped configs, or those in the `subfolder` "sweeps", by name."""
    return {path.stem: path for path in sorted((shipped_path("configs") / subfolder).glob("*.yaml"))}


def locate(source: str | Path, shipped: dict[str, Path], kind: str) -> Path:
    """Find the file at `source`, or else the shipped one of that name."""
    path = Path(source)
    name = str(source).lower().removesuffix(".yaml")
    if not path.is_file() and name in shipped:
        path = shipped[name]
    if not path.exists():
        raise InputError(
            f"There is no {kind} file or shipped {kind} '{source}'.{nearest(name, list(shipped))} "
            "`marl-run list configs` shows the shipped ones."
        )
    return path


def read_config(source: str | Path) -> Document:
    """Read a YAML file, or a shipped config by its name."""
    document = read_mapping(locate(source, shipped_configs(), "config"))
    return Document(_nest(document.values.items(), document.places), document.places)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` flags."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as --set lr=5e-4.")
        if key.strip() in values:
            raise InputError(f"--set {assignment}: '{key.strip()}' is given twice. Keep one.")
        values[key.strip()] = read_value(text, f"--set {key}", key.strip())
    return values


def override(document: Document, values: Mapping[str, Any]) -> Document:
    """Lay `values`, whose keys may be dotted, over `document`.

    Another env, or another part such as a mixer, starts without the settings that went with the old one.
    """
    nested = _nest(((key, _plain(value)) for key, value in values.items()), {})
    replaced = flattened(nested)
    left = _left_behind(document.values, nested)
    places = {
        key: place
        for key, place in document.places.items()
        if key not in replaced and key.partition(".")[0] not in left
    }
    kept = {key: value for key, value in document.values.items() if key not in left}
    for key in nested.keys() & {
        "dataset",
        "replay_from",
    }:  # new weights replace the old, and do not join them
        kept.pop(key, None)
    if nested.get("n_step") is not None and "td_lambda" not in nested:  # a flag's kind of target wins too
        kept.pop("td_lambda", None)
    if nested.keys() & WRAPPER_KEYS and isinstance(kept.get("wrapper_args"), dict):
        named = {key: nested.get(key, kept.get(key)) for key in WRAPPER_KEYS}
        kept["wrapper_args"] = own_wrapper_args(kept | named)
    if "tasks" not in nested and isinstance(
        kept.get("tasks"), list
    ):  # an argument given here wins over theirs
        tasks = [_without(task, nested.get("env_args")) for task in kept["tasks"]]
        if tasks != kept["tasks"]:
            log.info("What `env_args` now sets is left out of `tasks`.")
            kept["tasks"] = tasks if any(tasks) else []
    return Document(_merge(kept, nested), places)


def _without(task: Any, given: Any) -> Any:
    """Remove from a task the arguments that are `given`, at any depth."""
    if not (isinstance(task, dict) and isinstance(given, dict)):
        return task
    inner = {key: _without(value, given.get(key)) for key, value in task.items()}
    return {
        key: value for key, value in inner.items() if key not in given or (isinstance(value, dict) and value)
    }


def _left_behind(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """List the keys of `old` that belong to an env or a part for which `new` names another."""
    left = []
    for key in (key for key in CODE_KEYS if old.get(key) and key in new):
        if new[key] and is_same(str(old[key]), str(new[key])):
            continue
        if key == "env" and not new[key]:  # its arguments may still serve the evaluation env
            continue
        own = [f"{key}_args"]
        if key == "env":
            own += ["env_schedule", "eval_env", "eval_env_args", "tasks", "eval_tasks"]
            own += ["metric"] * (Metric.parse(str(old.get("metric") or "")).name not in (RETURN, "length"))
        if shown := [name for name in own if old.get(name)]:
            log.info(f"{key} is no longer {old[key]}, so these are left out: {', '.join(shown)}.")
        left += own
    return left


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested settings into dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _plain(value: Any) -> Any:
    """Convert NumPy values and paths to plain values that a config file can record."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _nest(items: Iterable[tuple[str, Any]], places: Mapping[str, str]) -> dict[str, Any]:
    """Turn dotted keys into nested mappings. What follows `.parts.` is a name, which may hold dots."""
    nested: dict[str, Any] = {}
    for key, value in items:
        for name in reversed(_split(key)):
            value = {name: value}
        _insert(nested, value, f"{places[key]}: " if key in places else "")
    return nested


def _insert(nested: dict[str, Any], values: dict[str, Any], place: str, prefix: str = "") -> None:
    """Add `values` to `nested`, and refuse a key that both have. An empty mapping counts as not given."""
    for key, value in values.items():
        if nested.get(key, {}) == {}:
            nested[key] = value
        elif isinstance(value, dict) and isinstance(nested[key], dict):
            nested[key] = dict(nested[key])  # it may be the caller's own
            _insert(nested[key], value, place, f"{prefix}{key}.")
        elif value != {}:
            raise InputError(f"{place}'{prefix}{key}' is given twice. Keep one.")


def _split(key: str) -> list[str]:
    names = key.split(".")
    if len(names) > 4 and names[1] == "parts":
        end = next((i for i in range(3, len(names)) if names[i] in ("epsilon", "noise")), len(names) - 1)
        return [*names[:2], ".".join(names[2:end]), *names[end:]]
    return names


def _merge(base: Mapping[Any, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    numbered = {str(key): key for key in base if isinstance(key, int)}  # as in `env_args.costs.0`
    for name, value in over.items():
        key = name if name in base else numbered.get(name, name)
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if both else value
    return merged
