"""The files outside a run's folder that its settings name."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from marl.agents.controller import is_controller
from marl.config.datasets import paths_of, with_paths
from marl.config.objects import CODE_KEYS, WRAPPER_KEYS, listed
from marl.config.pools import POOL_KEYS, is_word, parsed
from marl.errors import InputError
from marl.evaluation.naming import FINAL, Checkpoint, located
from marl.evaluation.trained import found_policy
from marl.store.folder import RunFolder
from marl_envs.loading.names import canonical_name

_DATA_KEYS = ("init_from", "dataset", "replay_from", "baseline", "embeddings")


def absolute_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Make the path of each file that the settings name absolute."""
    files = settings.get("ray_files") or []
    absolute: dict[str, Any] = {key: canonical_name(settings[key]) for key in CODE_KEYS if settings.get(key)}
    for key in filter(settings.get, WRAPPER_KEYS):
        absolute[key] = [canonical_name(name) for name in listed(settings[key])]
    for key in filter(settings.get, POOL_KEYS):
        pool = parsed(settings[key])
        absolute[key] = (
            list(map(_absolute_policy, pool)) if isinstance(pool, list) else _absolute_policy(pool)
        )
    absolute |= {key: with_paths(settings[key], _resolved) for key in _data_keys(settings)}
    if files:
        names = [files] if isinstance(files, str) else files
        absolute["ray_files"] = [os.path.abspath(Path(name).expanduser()) for name in names]  # noqa: PTH100 (links stay)
    return settings | absolute


def data_paths(settings: dict[str, Any]) -> list[str]:
    """List the files and folders, code aside, that a run reads. `settings` is from `absolute_paths`."""
    paths = list(settings.get("ray_files") or [])
    named = [(key, name) for key in _data_keys(settings) for name in paths_of(settings[key])]
    for key, name in named + _stored_policies(settings, POOL_KEYS):
        path, checkpoint = located(name, FINAL)
        run = RunFolder(path)
        if not run.exists():
            paths.append(name)
            continue
        is_replay = key in ("dataset", "replay_from")
        needed = [run.replay] if is_replay else [run.weights(checkpoint)[1], run.code]
        paths += map(str, [run.record_file, run.config_file, *needed])
    return paths


def pool_sources(settings: dict[str, Any], kept: Collection[str] = ()) -> dict[str, tuple[Path, Checkpoint]]:
    """Find each run and export in the pools or `baseline` that is not `kept`, and refuse a missing one."""
    sources: dict[str, tuple[Path, Checkpoint]] = {}
    for key, name in _stored_policies(settings, (*POOL_KEYS, "baseline")):
        try:
            sources |= {} if name in kept else {name: found_policy(name)}
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    return sources


def _resolved(name: str) -> str:
    return str(Path(name).expanduser().resolve())


def _data_keys(settings: dict[str, Any]) -> list[str]:
    keys = [key for key in _DATA_KEYS if settings.get(key)]
    return [key for key in keys if key != "baseline" or _is_stored(settings[key])]


def _stored_policies(settings: dict[str, Any], keys: Collection[str]) -> list[tuple[str, str]]:
    return [(key, name) for key in keys for name in listed(settings.get(key)) if _is_stored(name)]


def _is_stored(policy: str) -> bool:
    return not (is_word(policy.lower()) or is_controller(policy))


def _absolute_policy(name: str) -> str:
    if is_word(name):
        return name
    return canonical_name(name) if is_controller(name) else _resolved(name)
