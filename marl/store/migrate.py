"""Bring what an earlier release stored up to today's format. Nothing else knows that there were others.

The `format_version` of `run.json` also covers the run's config, metrics and code. Each function here
upgrades by one version, in memory, so reading a run never changes it.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from marl.config.objects import PART_KEYS
from marl.config.yaml_file import read_mapping
from marl.errors import InputError
from marl_envs.loading.imports import own_files

FORMAT_VERSION = 2

Record = dict[str, Any]


def upgraded_record(record: Record, run: Path | None = None) -> Record:
    """Give the contents of a `run.json` as today's code writes them. `run` is its folder.

    `created_in_format` keeps the version that the run began in, since its first files stay in that format.
    """
    version = int(record["format_version"])
    record = {"created_in_format": version} | record
    for old in range(version, FORMAT_VERSION):
        record = _RECORD_UPGRADES[old](record, run)
    return record | {"format_version": FORMAT_VERSION}


def _record_from_1(record: Record, run: Path | None) -> Record:
    """Format 1 always delivered its last checkpoint, and recorded neither given keys nor code's origins."""
    about_the_policy = ("The final policy is", "The run ended before its first update")
    warnings = [text for text in record.get("warnings", []) if str(text).startswith(about_the_policy)]
    never_filled_in = [
        *("env", "env_args", "eval_env", "eval_env_args", "env_schedule", "team", "opponents", "dataset"),
        *("seed", "label", "metric", "init_from", "max_episode_steps", "mixer", "learner"),
        *(f"{key}_args" for key in PART_KEYS if key not in ("network", "encoder")),
    ]
    return record | {
        "final": {"step": None, "warnings": warnings},
        "given_keys": never_filled_in,
        "code_origins": _origins_in_1(record.get("code", {}), run) if run else {},
    }


def _origins_in_1(code: dict[str, dict[str, str]], run: Path) -> dict[str, dict[str, str]]:
    """Format 1 copied files from below one folder: the named file's, or the one that holds the module."""
    origins: dict[str, dict[str, str]] = {}
    for key, files in code.items():
        with suppress(InputError):  # whoever reads the config says what is wrong with it
            name = str(read_mapping(run / "config.yaml").values.get(key))
            source = Path(name.rpartition(":")[0])
            found = (
                {file: source.parent / file for file in files} if source.suffix == ".py" else own_files(name)
            )
            origins[key] = {file: str(found[file].absolute()) for file in files if file in found}
    return origins


_RECORD_UPGRADES: dict[int, Callable[[Record, Path | None], Record]] = {1: _record_from_1}
