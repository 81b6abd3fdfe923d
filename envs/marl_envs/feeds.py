"""Feeds: envs in which one agent picks from a changing list of candidates, and observes only ids."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from marl_envs.errors import EnvError
from marl_envs.spec import MASK_KEYS, Arrays, TeamSpec

KEYS = ("user", "clicked", "skipped", "candidates")
LARGEST_ID = 2**24 - 1  # observations are stored as float32, which holds these exactly


@dataclass(frozen=True, repr=False)
class Feed:
    """Where a feed's ids lie in `obs`. Id 0 is padding, and so is an item whose fields are all 0.

    Attributes:
        columns: The columns of each of `KEYS`. A list of items lies item after item.
        item_fields: F, the ids that describe one item.
    """

    columns: dict[str, slice]
    item_fields: int
    largest_id: int

    def __repr__(self) -> str:
        sizes = ", ".join(f"{at.stop - at.start} in '{key}'" for key, at in self.columns.items())
        return f"(ids up to {self.largest_id}: {sizes})"

    def length(self, key: str) -> int:
        """Count the items in the list `key`, such as "candidates"."""
        return (self.columns[key].stop - self.columns[key].start) // self.item_fields

    def checked(self, observation: Arrays) -> Arrays:
        """Mark padding as illegal in an observation `[..., 1, ...]`, and refuse an id outside the space."""
        obs = observation["obs"]
        wrong = ~((obs >= 0) & (obs <= self.largest_id) & (obs == np.floor(obs)))
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0])
            key = next(key for key, columns in self.columns.items() if columns.start <= at[-1] < columns.stop)
            raise EnvError(
                f"Field '{key}' holds {obs[at]:.9g}, which is not an id from 0 to {self.largest_id}. "
                "Correct the env, or raise the Box's upper bound and train anew."
            )
        shape = (*obs.shape[:-1], self.length("candidates"), self.item_fields)
        offered = obs[..., self.columns["candidates"]].reshape(shape).any(axis=-1)
        return observation | {"legal": observation["legal"] & (offered | ~observation["acting"][..., None])}


def feed_of(spec: TeamSpec) -> Feed | None:
    """Locate a feed's ids in the observations of `spec`, or return None if the env is not a feed."""
    if not_a_feed(spec):
        return None
    parts = {part.name: slice(part.start, part.stop) for part in spec.parts if part.array == "obs"}
    columns = {key: parts[key] for key in KEYS}
    fields = (columns["candidates"].stop - columns["candidates"].start) // spec.action_sizes[0]
    return Feed(columns, fields, max(spec.native["largest_ids"].values()))


def not_a_feed(spec: TeamSpec) -> str | None:
    """Explain why a team's spaces are not a feed's, with the remedy. Return None if they are."""
    if spec.n_agents > 1:
        return f"a feed has one agent, and this env has {spec.n_agents}"
    agent = spec.native["agents"][0] if spec.native else {"observation": {}}
    spaces = {key: leaf for key, leaf in agent["observation"].get("children", []) if key not in MASK_KEYS}
    missing = [key for key in KEYS if key not in spaces]
    extra = [key for key in spaces if key not in KEYS]
    if missing:
        return f"a feed's observation is a Dict of ids, and this one lacks {_quoted(missing)}. Add them"
    if extra:
        return f"the observation's {_quoted(extra)} would be ignored. Make that a field of 'user' or an item"
    if spec.native["frames"]["frame_stack"] > 1:
        return "a feed shows its own history. Leave frame_stack out"
    for key in KEYS:
        largest = spec.native.get("largest_ids", {}).get(key)
        if largest is None or spaces[key]["kind"] != "Box":
            return f"'{key}' is not a Box of ids. Declare it as Box(0, largest_id, shape, np.int64)"
        if 0 in spaces[key]["shape"]:
            return f"'{key}' is empty. Give it at least one place, which may always hold 0"
        if not 0 <= largest <= LARGEST_ID:
            return (
                f"the upper bound of '{key}' is {largest:,}, and ids are stored exactly from 1 to "
                f"{LARGEST_ID:,}. Number them from 1, and make the largest the Box's bound"
            )
    return _misshapen({key: tuple(spaces[key]["shape"]) for key in KEYS}, agent["action"])


def _misshapen(shapes: dict[str, tuple[int, ...]], action: dict[str, Any]) -> str | None:
    for key in reversed(KEYS[1:]):
        if len(shapes[key]) not in (1, 2) or (shapes[key][1:] or (1,)) != (shapes["candidates"][1:] or (1,)):
            return (
                f"'{key}' has the shape {shapes[key]}. Make 'clicked', 'skipped' and 'candidates' "
                "(items, fields), with the same fields in each"
            )
    if action["kind"] != "Discrete" or action["sizes"] != [shapes["candidates"][0]]:
        return f"a feed's action is a place in 'candidates'. Make it Discrete({shapes['candidates'][0]})"
    return None


def _quoted(keys: list[str]) -> str:
    return ", ".join(f"'{key}'" for key in keys)
