"""Names the columns of an agent's arrays, from the `names` of its Boxes where they have any."""

from __future__ import annotations

from typing import Literal

from marl_envs.codec.native import native_of
from marl_envs.codec.spaces import dotted, leaves
from marl_envs.spec import Part, TeamSpec


def column_names(spec: TeamSpec, agent: int, array: Literal["obs", "actions", "controls"]) -> dict[int, str]:
    """Name the columns that an agent uses of `array`, by their index.

    Padding and earlier stacked frames are left out. A column with no name is called `field[index]`.
    """
    key, bare = ("observation", "obs") if array == "obs" else ("action", "action")
    fields = {dotted(path, bare): leaf for path, leaf in leaves(native_of(spec)["agents"][agent][key])}
    parts = [part for part in spec.parts if part.agent == agent and part.array == array]
    if not parts and not spec.native:
        sizes = {"obs": spec.obs_size, "actions": len(spec.action_sizes)}
        parts = [Part(bare, agent, array, 0, sizes.get(array, spec.control_sizes[agent]))]
    names = [name for part in parts for name in _names_in(part, fields.get(part.name, {}).get("names"))]
    columns = [column for part in parts for column in range(part.start, part.stop)]
    owners = [part.name for part in parts for _ in range(part.start, part.stop)]
    shared = {name for name in set(names) if names.count(name) > 1}
    return {
        column: f"{owner}.{name}" if name in shared else name
        for column, owner, name in zip(columns, owners, names, strict=True)
    }


def _names_in(part: Part, names: list[str] | None) -> list[str]:
    size = part.stop - part.start
    if not names:
        return [part.name] if size == 1 else [f"{part.name}[{i}]" for i in range(size)]
    if len(names) == size:
        return names
    return [f"{part.name}[{i // len(names)}].{names[i % len(names)]}" for i in range(size)]
