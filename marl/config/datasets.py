"""The value of `dataset` and of `replay_from`: a path, a list of paths, or paths with their weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveFloat


def _checked(value: Any) -> Any:
    names = list(value) if isinstance(value, list | tuple | dict) else [value]
    weights = value.values() if isinstance(value, dict) else ()
    has_weights = all(type(weight) in (int, float) and weight > 0 for weight in weights)
    if not (names and has_weights and all(isinstance(name, str) for name in names)):
        raise ValueError("give a path, a list of paths, or weights above 0, as in {a.h5: 3, b.h5: 1}.")
    if len(set(names)) < len(names):
        raise ValueError("a path is given twice. To sample it more often, give weights: {a.h5: 3, b.h5: 1}.")
    return value


Datasets = Annotated[str | list[str] | dict[str, PositiveFloat], BeforeValidator(_checked)]


def paths_of(datasets: Datasets | None) -> list[str]:
    """List the files and run folders that the value names."""
    return [datasets] if isinstance(datasets, str) else list(datasets or ())


def pools_of(datasets: Datasets) -> list[tuple[list[str], float]]:
    """List the groups of paths that are sampled as one, each with its share of a batch."""
    if isinstance(datasets, dict):
        return [([path], weight / sum(datasets.values())) for path, weight in datasets.items()]
    return [(paths_of(datasets), 1.0)]


def with_paths(datasets: Datasets, change: Callable[[str], str]) -> Datasets:
    """Give the same value with `change` applied to each path."""
    if isinstance(datasets, dict):
        return {change(path): weight for path, weight in datasets.items()}
    return change(datasets) if isinstance(datasets, str) else list(map(change, datasets))
