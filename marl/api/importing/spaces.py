"""A team's spaces: those of an env, or those that the values in a table suggest."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.config.keys import TaskSettings
from marl.errors import InputError
from marl.evaluation.tasks import env_config
from marl_envs import TeamSpec
from marl_envs.codec.native import native_of, spec_from_spaces, stem
from marl_envs.codec.spaces import leaves
from marl_envs.compare import goes_by_name
from marl_envs.errors import nearest
from marl_envs.spec import Arrays
from marl_envs.vector.build import Builder

_MOST_CHOICES = 32


def spec_of_env(task: TaskSettings) -> TeamSpec:
    """Read an env's spaces, without its state."""
    spec, _ = Builder(env_config(task)).declared()
    return replace(spec, state_size=0, state_images=())


def spec_of_values(agents: list[str], readings: list[str], actions: np.ndarray, continuous: bool) -> TeamSpec:
    """Work out the spaces that hold the logged `actions [rows, columns]`. All agents get the same."""
    seen: Any = spaces.Box(-np.inf, np.inf, (len(readings),))
    seen.names = readings
    low = actions.min(axis=0)
    high = actions.max(axis=0)
    is_choice = (actions % 1 == 0).all(axis=0) & (high - low < _MOST_CHOICES) & (not continuous)
    chosen: spaces.Space[Any]
    if not is_choice.any():
        chosen = spaces.Box(low.astype(np.float32), high.astype(np.float32))
    else:
        parts: list[spaces.Space[Any]] = [
            spaces.Discrete(int(most - least) + 1, start=int(least))
            if choice
            else spaces.Box(np.float32(least), np.float32(most), (1,))
            for least, most, choice in zip(low, high, is_choice, strict=True)
        ]
        chosen = parts[0] if len(parts) == 1 else spaces.Tuple(parts)
        if len(parts) > 1 and is_choice.all():
            chosen = spaces.MultiDiscrete((high - low + 1).astype(int), start=low.astype(int))
    form = "dict" if len(agents) > 1 else "single"
    return spec_from_spaces(dict.fromkeys(agents, seen), dict.fromkeys(agents, chosen), form=form)  # type: ignore[arg-type]


def in_order(names: list[str]) -> list[str]:
    """Sort agents that differ only in a number by that. Others keep the order in which they came."""
    if len(set(map(stem, names))) > 1:
        return names
    return sorted(names, key=lambda name: (int(re.sub(r"\D", "", name) or -1), name))


def seats(names: list[str], spec: TeamSpec) -> list[int]:
    """Find each of a table's agents in an env's team: by name or, if one side has only numbers, in order."""
    if set(names) <= set(spec.agents):
        return [spec.agents.index(name) for name in names]
    if len(names) == spec.n_agents and (not goes_by_name(spec) or all(map(str.isdecimal, names))):
        return list(range(spec.n_agents))
    stranger = next(name for name in names if name not in spec.agents)
    raise InputError(
        f"the env has no agent '{stranger}'.{nearest(stranger, spec.agents)} "
        f"Its agents are: {', '.join(spec.agents[:20])}. Name the column of agents with --agent."
    )


def action_entries(spec: TeamSpec, agent: int) -> list[tuple[bool, float, float]]:
    """List the entries of an agent's action: whether each is a choice, and its least and greatest value."""
    entries: list[tuple[bool, float, float]] = []
    for _, leaf in leaves(native_of(spec)["agents"][agent]["action"]):
        if leaf["kind"] == "Box":
            for low, high in zip(leaf["low"], leaf["high"], strict=True):
                entries.append((False, -np.inf if low is None else low, np.inf if high is None else high))
        else:
            sizes = leaf.get("sizes", [2] * int(np.prod(leaf["shape"])))
            starts = leaf.get("starts", [0] * len(sizes))
            entries += [(True, start, start + size - 1) for start, size in zip(starts, sizes, strict=True)]
    return entries


def encoded_actions(values: np.ndarray, entries: list[tuple[bool, float, float]]) -> Arrays:
    """Convert an agent's `values [rows, entries]` to `actions` from 0 and `controls` from −1 to 1."""
    is_choice, low, high = np.array(entries).T
    is_bounded = np.isfinite(high - low)
    centre = (np.where(is_bounded, high, 1) + np.where(is_bounded, low, -1)) / 2
    radius = np.where(is_bounded & (high > low), (high - low) / 2, 1)
    values = values.clip(low, high)
    return {
        "actions": values[:, is_choice > 0] - low[is_choice > 0],
        "controls": ((values - centre) / radius)[:, is_choice == 0],
    }
