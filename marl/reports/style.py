"""The names and the look that a user chooses for a report."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from matplotlib.colors import is_color_like, to_hex

from marl.config.yaml_file import Document, read_mapping
from marl.errors import InputError
from marl.reports import formulas
from marl_envs.loading.names import nearest

log = logging.getLogger("marl")

T = TypeVar("T")
BANDS = ("interval", "stderr", "quartiles", "seeds", "none")
_OTHER_BAND_NAMES = {
    **dict.fromkeys(["standard error", "se", "sem"], "stderr"),
    **{"ci": "interval", "iqr": "quartiles", "single seeds": "seeds"},
}


@dataclass
class Style:
    """A style file. Each name in it is that of a method or a task, before or after `labels`."""

    tasks: dict[str, int] = field(default_factory=dict)
    """The only tasks to show, if any are named. `methods` does the same for methods."""
    methods: dict[str, int] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    order: dict[str, int] = field(default_factory=dict)
    """The place of each name."""
    colors: dict[str, str] = field(default_factory=dict)
    band: str | None = None
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    references: dict[str, dict[str, float]] = field(default_factory=dict)
    """By task, or under "" for all: named values to draw as level lines."""
    formulas: list[str] = field(default_factory=list)
    """With `math: true`, the `$...$` parts of its labels and of its references' names."""

    def warn_of_unknown(
        self, methods: Collection[str], tasks: Collection[str], short: Collection[str]
    ) -> None:
        """Warn of each name that fits nothing. It is no error, since one style may serve many reports."""
        both = [*methods, *tasks]
        for key, kind, known in (
            ("tasks", "task", [*tasks, *short]),
            ("methods", "method", methods),
            ("labels", "method or task", both),
            ("order", "method or task", both),
            ("colors", "method", methods),
            ("bounds", "task", tasks),
            ("references", "task", [*tasks, ""]),
        ):
            for name in getattr(self, key):
                if folded(name) not in map(folded, known):
                    log.warning(f"The style's {key} has '{name}', which is no {kind}.{nearest(name, known)}")


def folded(name: str) -> str:
    """Fold a name for comparing: lower case, and single spaces."""
    return " ".join(name.casefold().split())


def lookup(entries: Mapping[str, T], names: Iterable[str]) -> T | None:
    """Find the entry for the first of `names` that has one. A name as written wins over another case."""
    loose = {folded(key): value for key, value in entries.items()}
    return next((entries.get(name, loose[folded(name)]) for name in names if folded(name) in loose), None)


def read_style(path: str | Path | None, given: Mapping[str, Any]) -> Style:
    """Read the YAML file at `path`, if there is one, and lay the keys in `given` over it."""
    document = Document({}) if path is None else read_mapping(Path(path).expanduser())
    readers: dict[str, Callable[[Any], Any]] = {
        "tasks": _order,
        "methods": _order,
        "labels": lambda entries: _each(entries, _name, "qmix: QMIX"),
        "order": _order,
        "colors": lambda entries: _each(entries, _color, "qmix: tab:blue"),
        "band": _band,
        "bounds": lambda entries: _each(entries, _bounds, "mpe/simple_spread: [-80, -25]"),
        "references": _references,
        "math": _flag,
    }
    values = {}
    places = {}
    for written, value in (document.values | dict(given)).items():
        key = folded(str(written)).replace("colours", "colors").replace("maths", "math")
        place = f"{document.places[written]}: " if written in document.places and written not in given else ""
        places[key] = place
        if key not in readers:
            raise InputError(
                f"{place}'{written}' is not a key of a style.{nearest(key, readers)} "
                f"The keys are: {', '.join(readers)}."
            )
        try:
            if value is not None:
                values[key] = readers[key](value)
        except ValueError as error:
            raise InputError(f"{place}{key}: {error}") from None
    has_maths = values.pop("math", False)
    style = Style(**values)
    if has_maths:
        lines = [name for levels in style.references.values() for name in levels]
        for key, texts in (("labels", style.labels.values()), ("references", lines)):
            try:
                style.formulas += [formula for text in texts for formula in formulas.find(text)]
            except ValueError as error:
                raise InputError(f"{places[key]}{key}: {error}") from None
    return style


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false; got {value!r}.")
    return value


def _each(entries: Any, read: Callable[[Any], T], example: str) -> dict[str, T]:
    if not isinstance(entries, Mapping):
        raise ValueError(f"expected indented `name: value` lines, such as `{example}`; got {entries!r}.")
    values = {}
    for name, value in entries.items():
        try:
            values[_name(name)] = read(value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return values


def _name(value: Any) -> str:
    if type(value) is int or (isinstance(value, str) and value.strip()):
        return str(value).strip()
    raise ValueError(f"expected a name, and got {value!r}. Put it in quotes.")


def _order(names: Any) -> dict[str, int]:
    names = names.split(",") if isinstance(names, str) else names
    if not isinstance(names, Iterable) or isinstance(names, Mapping):
        raise ValueError(f"expected a list of names, such as [Ours, QMIX]; got {names!r}.")
    return {_name(name): place for place, name in enumerate(names)}


def _color(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch("[0-9a-fA-F]{6}", value):
        value = f"#{value}"
    if value is None or not is_color_like(value):
        raise ValueError(f'expected a colour, such as tab:blue, black or "#0072B2"; got {value!r}.')
    return to_hex(value)


def _band(value: Any) -> str:
    name = "none" if value is False else folded(re.sub("[-_]", " ", str(value)))
    name = _OTHER_BAND_NAMES.get(name, name)
    if name not in BANDS:
        raise ValueError(f"expected one of {', '.join(BANDS)}; got {value!r}.{nearest(name, BANDS)}")
    return name


def _references(entries: Any) -> dict[str, dict[str, float]]:
    def lines(values: Any) -> dict[str, float]:
        return _each(values, _level, "random play: -81")

    by_task = isinstance(entries, Mapping) and any(isinstance(value, Mapping) for value in entries.values())
    return _each(entries, lines, "") if by_task else {"": lines(entries)}


def _level(value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise ValueError(f"expected a number, such as the score that `marl-run eval` prints; got {value!r}.")
    return float(value)


def _bounds(value: Any) -> tuple[float, float]:
    ends = list(value) if isinstance(value, Iterable) else []
    are_numbers = all(isinstance(end, Real) and not isinstance(end, bool) for end in ends)
    if len(ends) != 2 or not are_numbers or not -math.inf < ends[0] < ends[1] < math.inf:
        raise ValueError(f"expected [low, high], two numbers with the lower one first; got {value!r}.")
    return float(ends[0]), float(ends[1])
