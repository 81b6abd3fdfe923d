"""Read a sweep file, and spell out the settings that it stands for."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from marl.algorithms import parse_config
from marl.api.names import named
from marl.config.base import Section, validate
from marl.config.objects import CODE_KEYS, WRAPPER_KEYS
from marl.config.sources import locate, override, shipped_configs
from marl.config.yaml_file import Document, read_mapping
from marl.errors import InputError
from marl.store.folder import read_settings
from marl_envs.loading.names import nearest

MAX_RUNS = 10_000
_RANGE = {"low", "high", "log"}


class Search(Section):
    """The keys under `search` in a sweep file."""

    space: dict[str, Any]
    trials: PositiveInt
    batch: PositiveInt = 4
    prune: bool = True
    seed: NonNegativeInt = 0


@dataclass
class Point:
    """One combination of settings, and the choices that name it."""

    choices: dict[str, Any]
    document: Document

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.choices.items())

    def settings(self, seed: int) -> dict[str, Any]:
        return self.document.values | {"seed": seed}


class Sweep:
    """A parsed sweep. `base` overrides a file in the grid's `config`; other grid keys override `base`."""

    def __init__(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        self.objects: dict[str, Any] = {}
        """The classes and factories in a sweep from Python, by the names that stand for them."""
        if isinstance(source, Mapping):
            self._path = Path("The sweep")
            file = Document(self._plain(source))
        else:
            self._path = locate(os.fspath(source), shipped_configs("sweeps"), "sweep")
            file = read_mapping(self._path)
        self._places = file.places
        given = {k: v for k, v in file.values.items() if v is not None}
        self._check_keys(given, "", ("base", "grid", "seeds", "search"))
        base = self._base(given.get("base", {}), "seeds" in given)
        grid = self._grid(given.get("grid", {}))
        self.seeds = self._list("seeds", given.get("seeds", [base.values.get("seed", 0)]), "[1, 2, 3]")
        if any(type(seed) is not int or not 0 <= seed < 2**32 for seed in self.seeds):
            raise self.error("seeds", "must be whole numbers from 0 to 4294967295, such as [1, 2, 3].")
        if (count := len(self.seeds) * math.prod(map(len, grid.values()))) > MAX_RUNS:
            raise InputError(f"{self._path} makes {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
        files = {}
        if "config" in grid:
            configs = list(map(self._grid_config, grid["config"]))
            grid["config"] = self._list("grid.config", [name for name, _ in configs], "")
            files = dict(configs)
        self.points = []
        for values in itertools.product(*grid.values()):
            choices = dict(zip(grid, values, strict=True))
            beneath = files.get(choices.get("config", ""), Document({}))
            document = Document(override(beneath, base.values).values, beneath.places | base.places)
            own = {key: value for key, value in choices.items() if key != "config"}
            self.points.append(Point(choices, self.lay(document, own, "grid")))
        self.search = self._search(given["search"]) if "search" in given else None
        if not self.search:
            for point in self.points:
                parse_config(point.document)

    @cached_property
    def grid_runs(self) -> list[tuple[Point, int]]:
        """Each point with each seed. Seed by seed, so that a sweep cut short has some of every point."""
        return [(point, seed) for seed in self.seeds for point in self.points]

    def lay(self, document: Document, values: dict[str, Any], section: str) -> Document:
        """Merge `values` over `document`, so that errors point to their lines in `section`."""
        places = {key: self._places.get(f"{section}.{key}", str(self._path)) for key in values}
        return Document(override(document, values).values, document.places | places)

    def error(self, key: str, text: str) -> InputError:
        return InputError(f"{self._places.get(key, self._path)}: {key} {text}")

    def _plain(self, value: Any, key: str = "") -> Any:
        """Convert part of a sweep from Python to what a file would hold, with names in place of objects."""
        if isinstance(value, Mapping):
            return {name: self._plain(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple | range | np.ndarray):
            return [self._plain(item, key) for item in value]
        if isinstance(value, str | int | float | np.generic | None):
            return value.item() if isinstance(value, np.generic) else value
        name = named({key: value})[key]
        if not isinstance(name, str):
            raise InputError(f"The sweep's {key} must be numbers, text, lists or dicts; got {value!r}.")
        if key in (*CODE_KEYS, *WRAPPER_KEYS) and callable(value):
            # A notebook's cell that is run again makes a new class, which is still the sweep's own.
            name = name.rstrip("'")
            while self.objects.setdefault(name, value) is not value:
                name += "'"
        return name

    def _grid_config(self, entry: Any) -> tuple[str, Document]:
        """Read the name and the settings of a config in the grid. An inline one is named by its label."""
        if not isinstance(entry, dict):
            return entry, self._config("grid.config", entry)
        if not isinstance(entry.get("label"), str):
            raise self.error(
                "grid.config", f"has {entry!r} where a config file belongs. Give these a `label`."
            )
        return entry["label"], override(Document({}), entry)

    def _base(self, base: Any, has_seeds: bool) -> Document:
        if not isinstance(base, dict):
            return self._config("base", base)
        if "seed" in base and has_seeds:
            raise self.error("base.seed", "would be ignored beside `seeds`. Remove it.")
        places = {key[5:]: place for key, place in self._places.items() if key.startswith("base.")}
        return Document(override(Document({}), base).values, places)

    def _config(self, key: str, name: Any) -> Document:
        if not isinstance(name, str):
            raise self.error(key, f"has {name!r} where a config file or a shipped config's name belongs.")
        beside = self._path.parent / name
        return read_settings(beside if beside.is_file() else name)

    def _grid(self, grid: Any) -> dict[str, list[Any]]:
        axes = self._axes("grid", grid)
        return {key: self._list(f"grid.{key}", values, "[a, b]") for key, values in axes.items()}

    def _search(self, given: Any) -> Search:
        self._check_keys(self._mapping("search", given), "search.", Search.model_fields)
        places = {key.removeprefix("search."): place for key, place in self._places.items()}
        search = validate(Search, given, places, "a search")
        search = search.replaced(space=self._axes("search.space", search.space))
        if len(self.points) > 1:
            raise self.error("grid", "may have only one value a key beside `search`. Move the rest to it.")
        if not search.space:
            raise self.error("search.space", "is empty. Add a key, such as lr: {low: 1e-4, high: 1e-2}.")
        for key, values in search.space.items():
            where = f"search.space.{key}"
            if key in self.points[0].choices:
                raise self.error(where, "is in the grid too. Keep one.")
            if not isinstance(values, dict):
                self._list(where, values, "[a, b], or a range, such as {low: 0.1, high: 0.9}")
                continue
            self._check_keys(values, f"{where}.", _RANGE)
            low = values.get("low", "")
            high = values.get("high", "")
            log = values.get("log", False)
            if not {type(low), type(high)} <= {int, float} or not -math.inf < low < high < math.inf:
                raise self.error(where, "needs two numbers, `low` and a larger `high`.")
            if not isinstance(log, bool) or (log and low <= 0):
                raise self.error(f"{where}.log", "must be true or false, and true needs a `low` above 0.")
        return search

    def _axes(self, section: str, given: Any) -> dict[str, Any]:
        axes: dict[str, Any] = {}
        for key, values in _dotted(self._mapping(section, given), ranges=section != "grid"):
            if key == "seed":
                raise self.error(f"{section}.seed", "cannot be varied here. List the seeds under `seeds`.")
            if key in axes:
                raise self.error(f"{section}.{key}", "is given twice. Keep one.")
            axes[key] = values
        return axes

    def _mapping(self, key: str, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise self.error(key, "must hold indented `key: value` lines.")
        return given

    def _list(self, key: str, values: Any, example: str) -> list[Any]:
        if not isinstance(values, list) or not values:
            raise self.error(key, f"must be a list of values, such as {example}; got {values!r}.")
        if len(set(map(repr, values))) < len(values):
            raise self.error(key, "has a value twice. Keep one.")
        return values

    def _check_keys(self, given: dict[str, Any], prefix: str, known: Collection[str]) -> None:
        for key in given:
            if key not in known:
                hint = nearest(key, known) or ("" if prefix else " Settings go under `base`.")
                raise self.error(prefix + key, f"is unknown.{hint} The keys are: {', '.join(sorted(known))}.")


def _dotted(values: dict[str, Any], ranges: bool, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value and not (ranges and value.keys() & _RANGE):
            yield from _dotted(value, ranges, f"{prefix}{key}.")
        else:
            yield prefix + key, value
