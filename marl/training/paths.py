"""The files outside a run's folder that its settings name."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from marl.agents.controller import is_controller
from marl.config.objects import CODE_KEYS
from marl.evaluation.naming import FINAL, located
from marl.store.folder import RunFolder
from marl_envs.loading.names import canonical_name

_DATA_KEYS = ("init_from", "dataset", "opponents", "embeddings")


def absolute_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Make the path of each file that the settings name absolute."""
    files = settings.get("ray_files") or []
    absolute: dict[str, Any] = {key: canonical_name(settings[key]) for key in CODE_KEYS if settings.get(key)}
    if is_controller(settings.get("opponents") or ""):
        absolute["opponents"] = canonical_name(settings["opponents"])
    absolute |= {key: str(Path(settings[key]).expanduser().resolve()) for key in _data_keys(settings)}
    if files:
        names = [files] if isinstance(files, str) else files
        absolute["ray_files"] = [os.path.abspath(Path(name).expanduser()) for name in names]  # noqa: PTH100 (links stay)
    return settings | absolute


def data_paths(settings: dict[str, Any]) -> list[str]:
    """List the files and folders, code aside, that a run reads. `settings` is from `absolute_paths`."""
    paths = list(settings.get("ray_files") or [])
    for key in _data_keys(settings):
        path, checkpoint = located(settings[key], FINAL)
        run = RunFolder(path)
        if not run.exists():
            paths.append(settings[key])
            continue
        needed = [run.replay] if key == "dataset" else [run.weights(checkpoint)[1], run.code]
        paths += map(str, [run.record_file, run.config_file, *needed])
    return paths


def _data_keys(settings: dict[str, Any]) -> list[str]:
    keys = [key for key in _DATA_KEYS if settings.get(key)]
    opponents = settings.get("opponents") or "random"
    are_stored = opponents.lower() != "random" and not is_controller(opponents)
    return [key for key in keys if key != "opponents" or are_stored]
