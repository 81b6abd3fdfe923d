"""Reads the numbers in one step's infos. Keys that are no agent's describe the whole env."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from marl_envs.metrics import Share, is_flag

_NOT_METRICS = ("TimeLimit.truncated", "active_agent")


def all_numbers(infos: Mapping[Any, Any], agents: Collection[Any]) -> dict[str, float]:
    """Give the finite scalars in `infos`. Those that agents report are averaged over them."""
    found: dict[str, list[float]] = {}

    def gather(name: str, value: Any, depth: int) -> None:
        if isinstance(value, Mapping) and depth:
            for key, item in value.items():
                gather(f"{name}.{key}" if name else str(key), item, depth - 1)
        elif name and name not in _NOT_METRICS and _is_number(value) and math.isfinite(value):
            found.setdefault(name, []).append(float(value))

    for key, value in infos.items():
        gather("" if key in agents else str(key), value, 2)
    return {name: _mean(values) for name, values in found.items()}


def named_number(infos: Mapping[Any, Any], agents: Collection[Any], name: str) -> float | None:
    """Give the mean of `name` over the agents that report it, or else the whole env's. None if absent.

    The whole env's may be a list or a dict by agent. A dot in `name` leads into a nested dict.
    """
    values = [value for agent in agents if (value := _entry(infos.get(agent), name)) is not None]
    if not values:
        whole = _entry(infos, name)
        if whole is None:
            return None
        is_by_name = isinstance(whole, Mapping)
        values = [whole[agent] for agent in agents if agent in whole] if is_by_name else list(np.ravel(whole))
    scalars = [value if isinstance(value, int | float) else np.squeeze(value) for value in values]
    numbers = [float(value) for value in scalars if _is_number(value)]
    return sum(numbers) / len(numbers) if numbers else None


def _entry(info: Any, name: str) -> Any:
    if not isinstance(info, Mapping):
        return None
    if name in info or "." not in name:
        return info.get(name)
    outer, _, inner = name.partition(".")
    return _entry(info.get(outer), inner)


def _mean(values: list[float]) -> float:
    mean = sum(values) / len(values)
    return Share(mean) if all(map(is_flag, values)) else mean


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.ndim == 0 and value.dtype.kind in "biuf"
    return isinstance(value, int | float)
