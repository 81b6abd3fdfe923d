"""A sweep's folder: which run belongs to which settings."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any

from marl.config.metric import Metric
from marl.errors import InputError
from marl.files import final_name, read_json, write_json
from marl.store.code import edited_files, edited_objects
from marl.store.folder import RunFolder, read_settings
from marl.store.metrics import read_rows
from marl.store.migrate import has_other_defaults

log = logging.getLogger("marl")

FORMAT_VERSION = 1
_LONGEST_NAME = 60


@dataclass
class Cell:
    """One run: its folder within the sweep's, and the settings that were given for it."""

    path: str
    seed: int
    config: dict[str, Any]
    planned: bool = True
    """False for a run that only an earlier form of the sweep asked for."""

    @property
    def setting(self) -> str:
        """A text that the seeds of one setting share."""
        return identity(self.config | {"seed": None, "label": None})


class SweepFolder:
    """Maps settings to run folders. A run is identified by its settings, not by its folder's name."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.record_file = self.path / "sweep.json"
        self.search: dict[str, Any] | None = None
        self.recorded: list[Cell] = []
        """The cells that sweep.json listed when it was read, whether their runs had begun or not."""
        self._cells: dict[str, Cell] = {}
        self._planned: set[str] = set()
        self.read()

    @contextmanager
    def locked(self, wait_seconds: float = 0) -> Iterator[None]:
        """Lock the folder, and read its record again under the lock."""
        with RunFolder(self.path).locked(wait_seconds):
            self.read()
            yield

    def read(self) -> None:
        """Load the cells whose runs have begun. A cell that was only planned keeps no claim to its folder."""
        names = {final_name(entry.name) for entry in self.path.glob("*")}
        # A listing may miss a record that another job is writing, but then it is there afterwards.
        if not self.record_file.exists():
            if self.path.is_file() or names - {".lock", self.record_file.name}:
                raise InputError(
                    f"{self.path} exists, and is neither empty nor a sweep. Choose another --out."
                )
            self.recorded = []
            self._cells = {}
            return
        record = read_json(self.record_file, FORMAT_VERSION)
        try:
            cells = [Cell(c["path"], c["seed"], c["config"], c.get("planned", True)) for c in record["cells"]]
            inside = all(_is_inside(cell.path) for cell in cells)
        except (KeyError, TypeError):
            inside = False
        if not inside:
            raise InputError(
                f"{self.record_file} is damaged: its cells are not whole. Restore it from a copy."
            )
        self.recorded = cells
        self._cells = {identity(cell.config): cell for cell in cells if self.run(cell).exists()}
        self.search = record.get("search") if self._cells else None

    def save(self) -> None:
        """Write the planned cells in the order in which they were placed, and then the others."""
        search = {"search": self.search} if self.search else {}
        cells = _entries(self.cells(planned=True) + self.cells(planned=False))
        write_json(self.record_file, {"format_version": FORMAT_VERSION, "cells": cells, **search})

    def is_saved(self) -> bool:
        """Tell whether sweep.json listed exactly these cells when it was read."""
        cells = self.cells(planned=True) + self.cells(planned=False)
        return identity(_entries(cells)) == identity(_entries(self.recorded))

    def has_runs(self) -> bool:
        return bool(self._cells)

    def has_begun(self, settings: dict[str, Any]) -> bool:
        return identity(settings) in self._cells

    def place(self, wanted: list[tuple[dict[str, Any], dict[str, Any]]]) -> list[Cell]:
        """Find the cell for each pair of choices and settings, or make one if none has those settings."""
        self._planned.update(identity(settings) for _, settings in wanted)
        taken = {cell.path.lower(): cell for cell in self._cells.values()}  # some file systems ignore case
        recorded = {cell.path: identity(cell.config) for cell in self.recorded}
        for choices, settings in wanted:
            key = identity(settings)
            cell = self._cells.pop(key, None)
            if cell is None:
                cell = self._vacant_cell(choices, settings, taken, recorded)
            self._cells[key] = taken[cell.path.lower()] = replace(cell, config=settings, planned=True)
        return [self._cells[identity(settings)] for _, settings in wanted]

    def _vacant_cell(
        self,
        choices: dict[str, Any],
        settings: dict[str, Any],
        taken: dict[str, Cell],
        recorded: dict[str, str],
    ) -> Cell:
        """Make a cell named after its choices. A run there that differs only in its label is reused."""
        names = [_name(*choice) for choice in choices.items()]
        number = 1
        last = f"seed={settings['seed']}"
        cell = Cell("/".join([*names, last]), settings["seed"], settings)
        while other := taken.get(cell.path.lower()):
            if identity(other.config) not in self._planned:
                old, new = (config | {"label": None} for config in (other.config, settings))
                if identity(old) != identity(new):
                    raise self._refusal(other, f"was made with {difference(old, new)}")
                return self._cells.pop(identity(other.config))
            number += 1
            cell.path = f"{'/'.join(names)}-{number}/{last}"
        # Another job of an array may have begun this very run since the record was read.
        if self.run(cell).exists() and recorded.get(cell.path) != identity(settings):
            raise self._refusal(cell, "is not this sweep's")
        return cell

    def cells(self, planned: bool) -> list[Cell]:
        """List the cells placed just now or, without `planned`, those that only an earlier sweep had."""
        chosen = (cell for key, cell in self._cells.items() if (key in self._planned) == planned)
        return [replace(cell, planned=planned) for cell in chosen]

    def settings(self, cell: Cell) -> dict[str, Any]:
        """Return a cell's training settings. All seeds of a setting get the defaults of the first one."""
        for other in self._with_other_defaults:
            if other.setting == cell.setting:
                stored = read_settings(self.run(other).config_file).values
                return stored | {key: cell.config[key] for key in cell.config.keys() & {"seed", "label"}}
        return cell.config

    def warn_of_other_defaults(self, cells: list[Cell]) -> None:
        """Warn if some of these cells have no seed to take their defaults from, and others do."""
        earlier = self._with_other_defaults
        known = {cell.setting for cell in earlier}
        if earlier and (new := [cell.path for cell in cells if cell.setting not in known]):
            log.warning(
                f"{earlier[0].path} was trained under another release's defaults, and {new[0]} gets this "
                "one's. Compare their config.yaml files, or choose another --out to train all alike."
            )

    @cached_property
    def _with_other_defaults(self) -> list[Cell]:
        begun = (cell for cell in self.recorded if self.status(cell))
        return [cell for cell in begun if has_other_defaults(self.run(cell).record())]

    def check_code(self, cells: Iterable[Cell], passed: Mapping[str, Any]) -> None:
        """Refuse to add to these cells' runs if a file of theirs, or a `passed` object, was edited."""
        for cell in cells:
            if self.status(cell) is None:
                continue
            run = self.run(cell)
            for name in (*edited_files(run), *edited_objects(run, SimpleNamespace(**cell.config), passed)):
                raise InputError(
                    f"{name} has been edited since the run in {run.path} began, and one sweep must not mix "
                    f"versions. Choose another --out, or undo the edit: the run's copy is in {run.code}."
                )

    def run(self, cell: Cell) -> RunFolder:
        return RunFolder(self.path / cell.path)

    def status(self, cell: Cell) -> str | None:
        """Read a run's status. Return None if it has not begun or its record is damaged (its job says so)."""
        try:
            return self.run(cell).status
        except InputError:
            return None

    def curve(self, cell: Cell) -> dict[int, float]:
        return curve_of(self.run(cell), cell.config.get("metric"))

    def _refusal(self, cell: Cell, problem: str) -> InputError:
        return InputError(
            f"The run in {self.run(cell).path} {problem}. "
            "Choose another --out, or move that run away to have it trained anew."
        )


def curve_of(run: RunFolder, metric: str | None) -> dict[int, float]:
    """Read a run's evaluation scores by step, signed so that more is better."""
    chosen = Metric.parse(metric)
    scores = ((int(row["step"]), chosen.score(row)) for row in read_rows(run.metrics_file))
    return {step: score for step, score in scores if score is not None}


def _entries(cells: list[Cell]) -> list[dict[str, Any]]:
    return [
        {"path": cell.path, "seed": cell.seed, "config": cell.config}
        | ({} if cell.planned else {"planned": False})
        for cell in cells
    ]


def identity(settings: Any) -> str:
    """Serialise settings so that equal ones give equal text, even after JSON has made their keys text."""
    return json.dumps(json.loads(json.dumps(settings)), sort_keys=True)


def difference(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str:
    """Describe the first key in which two unequal sets of settings differ."""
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
