"""A sweep's folder: which run belongs to which settings."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from marl.errors import InputError
from marl.files import TEMPORARY, read_json, write_json
from marl.store.folder import RunFolder
from marl.store.metrics import read_rows

FORMAT_VERSION = 1
_LONGEST_NAME = 60


@dataclass
class Cell:
    """One run: its folder within the sweep's, and the settings that were given for it."""

    path: str
    seed: int
    config: dict[str, Any]


class SweepFolder:
    """A run is known by its settings. The name of its folder is only for people."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.record_file = self.path / "sweep.json"
        self.search: dict[str, Any] | None = None
        self._cells: dict[str, Cell] = {}
        self._planned: set[str] = set()
        self._read()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with RunFolder(self.path).locked():
            self._read()
            yield

    def _read(self) -> None:
        if not os.path.lexists(self.record_file):
            names = {entry.name for entry in self.path.glob("*")}
            if self.path.is_file() or names - {".lock", self.record_file.name + TEMPORARY}:
                raise InputError(
                    f"{self.path} exists, and is neither empty nor a sweep. Choose another --out."
                )
            return
        record = read_json(self.record_file, FORMAT_VERSION)
        try:
            cells = [Cell(cell["path"], cell["seed"], cell["config"]) for cell in record["cells"]]
            inside = all(_is_inside(cell.path) for cell in cells)
        except (KeyError, TypeError):
            inside = False
        if not inside:
            raise InputError(
                f"{self.record_file} is damaged: its cells are not whole. Restore it from a copy."
            )
        self._cells = {identity(cell.config): cell for cell in cells if self.run(cell).exists()}
        self.search = record.get("search") if self._cells else None

    def save(self) -> None:
        cells = [asdict(cell) for cell in self._cells.values()]
        search = {"search": self.search} if self.search else {}
        write_json(self.record_file, {"format_version": FORMAT_VERSION, "cells": cells, **search})

    def has_runs(self) -> bool:
        return bool(self._cells)

    def has_begun(self, settings: dict[str, Any]) -> bool:
        return identity(settings) in self._cells

    def place(self, wanted: list[tuple[dict[str, Any], dict[str, Any]]]) -> list[Cell]:
        """The cell for each pair of choices and settings: the one that has these settings, or a new one."""
        self._planned.update(identity(settings) for _, settings in wanted)
        taken = {cell.path.lower(): cell for cell in self._cells.values()}  # some file systems ignore case
        for choices, settings in wanted:
            if self.has_begun(settings):
                continue
            names, number = [_name(*choice) for choice in choices.items()], 1
            last = f"seed={settings['seed']}"
            cell = Cell("/".join([*names, last]), settings["seed"], settings)
            while other := taken.get(cell.path.lower()):
                if identity(other.config) not in self._planned:
                    raise self._refusal(other, f"was made with {difference(other.config, settings)}")
                number += 1
                cell.path = f"{'/'.join(names)}-{number}/{last}"
            if self.run(cell).exists():
                raise self._refusal(cell, "is not this sweep's")
            self._cells[identity(settings)] = taken[cell.path.lower()] = cell
        return [self._cells[identity(settings)] for _, settings in wanted]

    def cells(self, planned: bool) -> list[Cell]:
        """Those that were placed just now, or those that only an earlier form of the sweep had."""
        return [cell for key, cell in self._cells.items() if (key in self._planned) == planned]

    def run(self, cell: Cell) -> RunFolder:
        return RunFolder(self.path / cell.path)

    def status(self, cell: Cell) -> str | None:
        """None for a run that has not begun, or whose record is damaged: its job will say so."""
        try:
            return self.run(cell).status
        except InputError:
            return None

    def curve(self, cell: Cell) -> dict[int, float]:
        return curve_of(self.run(cell))

    def _refusal(self, cell: Cell, problem: str) -> InputError:
        return InputError(
            f"The run in {self.run(cell).path} {problem}. "
            "Choose another --out, or move that run away to have it trained anew."
        )


def curve_of(run: RunFolder) -> dict[int, float]:
    """The evaluation returns by step."""
    rows = read_rows(run.metrics_file)
    return {int(row["step"]): row["eval_return_mean"] for row in rows if "eval_return_mean" in row}


def identity(settings: Any) -> str:
    return json.dumps(settings, sort_keys=True)


def difference(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str:
    """The first key in which two unequal sets of settings differ, in words."""
    for key in old | new:
        was, now = (identity(side[key]) if key in side else "unset" for side in (old, new))
        if was != now:
            if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
                return difference(old[key], new[key], f"{prefix}{key}.")
            return f"{prefix}{key} {was}, and the sweep now has {now}"
    raise ValueError("The settings are equal.")


def _name(key: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if key == "config" or ".py:" in text:
        text = re.split(r"[/\\]", text)[-1].removesuffix(".yaml")
    sides = (re.sub(r"[^A-Za-z0-9_.+-]+", "_", side)[:_LONGEST_NAME].strip("_.") for side in (key, text))
    return "=".join(sides)


def _is_inside(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return bool(parts) and ".." not in parts and not Path(path).anchor
