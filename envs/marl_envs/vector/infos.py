"""Reads the numbers in one step's infos. Keys that are no agent's describe the whole env."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.errors import EnvError
from marl_envs.fields import INFO
from marl_envs.metrics import Share, is_flag
from marl_envs.spec import Arrays

_NOT_METRICS = ("TimeLimit.truncated", "active_agent", "acting")
_LARGEST = float(np.finfo(np.float32).max)


def all_numbers(infos: Mapping[Any, Any], agents: Collection[Any]) -> dict[str, float]:
    """Collect the finite scalars in `infos`. Those that agents report are averaged over the agents."""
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
    """Average `name` over the agents that report it, or else read the whole env's. None if it is absent.

    The whole env's may be a list or a dict by agent. A dot in `name` leads into a nested dict.
    """
    values = [value for agent in agents if (value := _entry(infos.get(agent), name)) is not None]
    if not values:
        whole = _entry(infos, name)
        if whole is None:
            return None
        is_by_name = isinstance(whole, Mapping)
        values = [whole[agent] for agent in agents if agent in whole] if is_by_name else list(np.ravel(whole))
    if values and all(type(value) is float for value in values):
        return sum(values) / len(values)
    scalars = [value if isinstance(value, int | float) else np.squeeze(value) for value in values]
    numbers = [float(value) for value in scalars if _is_number(value)]
    return sum(numbers) / len(numbers) if numbers else None


def step_fields(
    infos: Mapping[Any, Any], agents: Sequence[Any], names: Collection[str], own_truncated: Collection[Any]
) -> Arrays:
    """Build one env's step fields `[N]`: `own_truncated`, and the entries `names` of `infos`."""
    fields = {}
    if own_truncated:
        fields["own_truncated"] = np.array([agent in own_truncated for agent in agents])
    for name in names:
        values = _of_each_agent(infos, agents, name)
        if any(value is not None for value in values):
            fields[INFO + name] = np.array([_recorded(value, name) for value in values], np.float32)
    return fields


def _of_each_agent(infos: Mapping[Any, Any], agents: Sequence[Any], name: str) -> list[Any]:
    """List each agent's entry `name`, or None. The whole env's is one for all, a list, or a dict by agent."""
    own = [_entry(infos.get(agent), name) for agent in agents]
    whole = _entry(infos, name)
    if whole is None or any(value is not None for value in own):
        return own
    if isinstance(whole, Mapping):
        return [whole.get(agent) for agent in agents]
    is_list = isinstance(whole, list | tuple) or np.ndim(whole) > 0
    return list(whole) if is_list and len(whole) == len(agents) else [whole] * len(agents)


def _recorded(value: Any, name: str) -> float:
    if value is None or (type(value) is float and abs(value) <= _LARGEST):
        return value or 0.0
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    number = np.squeeze(value) if isinstance(value, np.ndarray) else value
    if not (_is_number(number) and abs(float(number)) <= _LARGEST):
        raise EnvError(
            f"The env's '{name}' is {value!r:.60}. It must be one finite number for each agent, "
            "or one for all."
        )
    return float(number)


def _entry(info: Any, name: str) -> Any:
    if type(info) is not dict and not isinstance(info, Mapping):  # the first test is far quicker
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
