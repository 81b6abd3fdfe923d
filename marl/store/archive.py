"""Nested state in one `.npz` file: its arrays by their paths, and the rest as JSON. Nothing is pickled."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from marl.errors import InputError, RunError
from marl.files import atomic, check_format
from marl.store import migrate
from marl_envs.spec import Arrays

FORMAT_VERSION = 2
# Where a checkpoint holds the trained weights. Those of a further side go by `teams/N/...`.
_TRAINED = re.compile(r"^runner/(teams/\d+/)?learning/variables/eval/")


def write_state(path: Path, state: dict[str, Any]) -> None:
    arrays: Arrays = {}

    def split(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name[1:]] = value
            return {"$array": name[1:]}
        if isinstance(value, dict):
            return {key: split(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [split(item, f"{name}/{i}") for i, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    outline = np.frombuffer(json.dumps(split(state, "")).encode(), np.uint8)
    write_weights(path, arrays | {"outline.json": outline})


def read_state(path: Path, only: str | None = None) -> Any:
    """Read the whole state, or `only` the part under one top-level key."""
    with _opened(path) as file:

        def fill(value: Any) -> Any:
            if isinstance(value, dict):
                if "$array" in value:
                    return file[value["$array"]]
                return {key: fill(item) for key, item in value.items()}
            return [fill(item) for item in value] if isinstance(value, list) else value

        outline = json.loads(file["outline.json"].tobytes())
        state = fill(outline[only] if only else outline)
        return migrate.upgraded_state(state, _version(file))


def write_weights(path: Path, arrays: Arrays) -> None:
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in {"format_version": np.array(FORMAT_VERSION), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_weights(path: Path) -> Arrays:
    """Read the trained weights of a weights file or a checkpoint, named `agent/...`, `mixer/...` etc."""
    with _opened(path) as file:
        names = {name: name for name in file if name != "format_version"}
        if "outline.json" in file:
            names = {name: _TRAINED.sub(r"\1", name) for name in names if _TRAINED.match(name)}
        weights = {short: file[name] for name, short in names.items()}
        return migrate.upgraded_weights(weights, _version(file))


def _version(file: Any) -> int:
    return int(file.get("format_version", 1))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
            check_format(path, _version(file), FORMAT_VERSION)
            yield file
    except (InputError, FileNotFoundError, MemoryError):
        raise
    except Exception as error:  # a zip's checksums and headers fail in many ways
        raise RunError(
            f"{path} is damaged, or is not a file of marl-run's ({type(error).__name__})."
        ) from None
