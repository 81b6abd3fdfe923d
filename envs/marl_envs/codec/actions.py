"""Converts one agent's own actions and masks to and from discrete branches and continuous controls."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from marl_envs.codec.spaces import Description, Path, assemble, dotted, leaves, pick
from marl_envs.codec.values import Misfit, array_of, choices_of, entries
from marl_envs.spec import MASK_KEYS, Arrays, TeamSpec

_FEW = 8  # controls, which plain Python decodes faster than NumPy does


class _Choices:
    """A Discrete, MultiDiscrete or MultiBinary space: one branch for each entry."""

    array: Literal["actions", "controls"] = "actions"

    def __init__(self, space: Description) -> None:
        self.count = math.prod(space["shape"])
        self.sizes: list[int] = space.get("sizes", [2] * self.count)
        self._starts: list[int] = space.get("starts", [0] * self.count)
        self._space = space

    def decode(self, choices: Sequence[int]) -> Any:
        self._check(choices)
        values = [choice + start for choice, start in zip(choices, self._starts, strict=True)]
        if self._space["kind"] == "Discrete":
            return values[0]
        return np.array(values, self._space["dtype"]).reshape(self._space["shape"])

    def encode(self, value: Any) -> np.ndarray:
        return choices_of(value, self._space)

    def fitted(self, value: Any) -> tuple[Any, bool]:
        return self.decode(self.encode(value).tolist()), False

    def legal(self, mask: Any) -> np.ndarray:
        if mask is None:
            return np.ones(sum(self.sizes), bool)
        flat = _flatten(mask)
        if self._space["kind"] == "MultiBinary" and flat.size == self.count:
            return np.stack([flat != 1, flat != 0], axis=1).ravel()  # Gymnasium's: 0, 1, or 2 for either
        return flat

    def _check(self, choices: Sequence[int]) -> None:
        if not all(0 <= choice < size for choice, size in zip(choices, self.sizes, strict=True)):
            raise ValueError(f"The choices {list(choices)} lie outside branches of sizes {self.sizes}.")


class _Controls:
    """A Box space. An entry with both bounds is scaled to [-1, 1], and any other keeps its own units."""

    array: Literal["actions", "controls"] = "controls"

    def __init__(self, space: Description) -> None:
        self.count = math.prod(space["shape"])
        self._shape = space["shape"]
        self._dtype = np.dtype(space["dtype"])
        self._low = np.array([-np.inf if bound is None else bound for bound in space["low"]], float)
        self._high = np.array([np.inf if bound is None else bound for bound in space["high"]], float)
        bounded = (self._high - self._low) < 2.0**62  # an integer Box has its type's limits for "no bound"
        low = np.where(bounded, self._low, -1)
        high = np.where(bounded, self._high, 1)
        self._centre = (high + low) / 2
        self._radius = (high - low) / 2
        self.limits = np.where(bounded, [[-1], [1]], [self._low, self._high])  # of the controls
        is_short = len(self._shape) == 1 and self.count <= _FEW and self._dtype.kind == "f"
        ranges = np.stack([self._centre, self._radius, self._low, self._high], axis=1)
        self._ranges = ranges.tolist() if is_short else None

    def decode(self, controls: Sequence[float]) -> np.ndarray:
        if not all(map(math.isfinite, controls)):
            raise ValueError(f"The controls {list(controls)} are not finite.")
        if self._ranges:
            pairs = zip(controls, self._ranges, strict=True)
            return np.array(
                [min(max(mid + r * x, low), high) for x, (mid, r, low, high) in pairs], self._dtype
            )
        values = np.minimum(np.maximum(self._centre + self._radius * controls, self._low), self._high)
        values = values if self._dtype.kind == "f" else values.round()
        return values.astype(self._dtype).reshape(self._shape)

    def encode(self, value: Any) -> np.ndarray:
        values = self.fitted(value)[0].ravel()
        return (values - self._centre) / np.where(self._radius > 0, self._radius, 1)

    def encode_inside(self, values: np.ndarray) -> np.ndarray | None:
        """Encode `values [R, *shape]` as `[R, count]`, or return None unless all fit as they are."""
        if list(values.shape[1:]) != self._shape or values.dtype.kind != "f" or self._dtype.kind != "f":
            return None
        values = values.reshape(len(values), -1).astype(self._dtype)
        if not ((self._low <= values) & (values <= self._high) & np.isfinite(values)).all():
            return None
        return (values - self._centre) / np.where(self._radius > 0, self._radius, 1)

    def fitted(self, value: Any) -> tuple[Any, bool]:
        is_whole = self._dtype.kind != "f"
        given = array_of(value, self._shape, whole=is_whole).ravel()
        values = np.clip(given, self._low, self._high)
        is_clipped = not np.allclose(given, values, rtol=0 if is_whole else 1e-6, atol=0)  # beyond rounding
        return values.astype(self._dtype).reshape(self._shape), is_clipped


class ActionFormat:
    """Translates the actions of one space.

    Attributes:
        sizes: The number of choices in each of its branches.
        n_controls: The number of its continuous entries.
        columns: `(name, array, start, stop)` of each leaf.
    """

    def __init__(self, space: Description) -> None:
        self._space = space
        self._leaves: list[tuple[Path, _Choices | _Controls, slice]] = []
        self.sizes: list[int] = []
        used = {"actions": 0, "controls": 0}
        for path, description in leaves(space):
            leaf = _Controls(description) if description["kind"] == "Box" else _Choices(description)
            self._leaves.append((path, leaf, slice(used[leaf.array], used[leaf.array] + leaf.count)))
            used[leaf.array] += leaf.count
            if isinstance(leaf, _Choices):
                self.sizes += leaf.sizes
        self.n_controls = used["controls"]
        self.columns = [(dotted(p, "action"), leaf.array, at.start, at.stop) for p, leaf, at in self._leaves]
        self._plain = space["sizes"][0] if space["kind"] == "Discrete" and space["starts"] == [0] else 0
        first = self._leaves[0][1] if space["kind"] == "Box" else None
        self._box = first if isinstance(first, _Controls) else None  # where that is the whole space

    def decode(self, choices: Sequence[int], controls: Sequence[float]) -> Any:
        """Convert one agent's `choices [K]` and `controls [C]` into an action of the env's own space."""
        if self._plain and 0 <= choices[0] < self._plain:
            return choices[0]
        if self._box:
            return self._box.decode(controls[: self.n_controls])
        values = (
            leaf.decode(choices[at]) if isinstance(leaf, _Choices) else leaf.decode(controls[at])
            for _, leaf, at in self._leaves
        )
        return assemble(self._space, values)

    def idle(self) -> Any:
        """Return a placeholder action for an agent that does not act, for envs that need one from each."""
        return self.decode([0] * len(self.sizes), [0.0] * self.n_controls)

    def fitted(self, action: Any, legal: np.ndarray | None = None) -> tuple[Any, bool]:
        """Validate a user's `action`. Return it as the env runs it, and whether it had to be clipped.

        Raises Misfit if it is no value of the space, or if `legal [sum(sizes)]` forbids it.
        """
        values = []
        choices: list[int] = []
        is_clipped = False
        for (path, leaf, _), given in zip(self._leaves, _leaf_values(action, self._space), strict=True):
            try:
                value, clipped = leaf.fitted(given)
            except Misfit as error:
                raise Misfit(f"in field '{dotted(path, '')}', {error}" if path else str(error)) from None
            values.append(value)
            is_clipped |= clipped
            if isinstance(leaf, _Choices):
                choices += leaf.encode(value).tolist()
        if legal is not None and choices and not legal[np.add(choices, branch_starts(self.sizes))].all():
            raise Misfit("the action mask forbids it")
        return assemble(self._space, iter(values)), is_clipped

    def encode(self, action: Any, out: Arrays, agent: int) -> None:
        """Write an `action` from `fitted` into `out["actions"][agent]` and `out["controls"][agent]`."""
        for path, leaf, at in self._leaves:
            if leaf.count:
                out[leaf.array][agent, at] = leaf.encode(pick(action, path))

    def encode_plain(self, actions: list[Any]) -> np.ndarray | None:
        """Encode R actions of a Discrete or a Box as `[R, k]`, or return None if any needs a closer look."""
        if self._plain and all(isinstance(a, int | np.integer) and 0 <= a < self._plain for a in actions):
            return np.array(actions, np.intp)[:, None]
        is_alike = all(type(a) is np.ndarray and a.shape == actions[0].shape for a in actions)
        return self._box.encode_inside(np.array(actions)) if self._box and is_alike else None

    def control_limits(self) -> np.ndarray:
        """Return `[2, n_controls]`: the lowest and highest controls that reach the env unclipped."""
        limits = [leaf.limits for _, leaf, _ in self._leaves if isinstance(leaf, _Controls)]
        return np.concatenate([np.zeros((2, 0)), *limits], axis=1)

    def legal(self, mask: Any, strict: bool = False) -> np.ndarray:
        """Convert a mask, flat or nested as for Gymnasium's `sample`, to booleans `[sum(sizes)]`.

        With `strict` it may hold only 0 and 1. Otherwise any other number is read as 1.
        """
        if (
            type(mask) is np.ndarray
            and mask.shape == (self._plain,)
            and mask.dtype.kind in "biu"
            and not strict
        ):
            return mask.astype(bool)
        nested = isinstance(mask, Mapping) or (
            self._space["kind"] == "Tuple" and not isinstance(mask, np.ndarray) and not np.isscalar(mask[0])
        )
        choices = [(path, leaf) for path, leaf, _ in self._leaves if isinstance(leaf, _Choices)]
        if nested:
            flat = np.concatenate([leaf.legal(_entry(mask, path)) for path, leaf in choices])
        else:
            flat = choices[0][1].legal(mask) if len(choices) == 1 else _flatten(mask)
        if flat.size != sum(self.sizes):
            raise ValueError(f"it has {flat.size} entries for {sum(self.sizes)} choices")
        if flat.dtype.kind == "f" and not np.isfinite(flat).all():
            raise ValueError("it holds NaN or infinity, where 1 marks a legal action and 0 an illegal one")
        if flat.dtype.kind in "US" or (strict and not np.isin(array_of(flat, None), (0, 1)).all()):
            raise ValueError("it must hold 1 for each legal action, and 0 for each other")
        return flat != 0


def mask_in(holder: Any, default: Any = None) -> Any:
    """Return the action mask in `holder`, an observation or an info, or `default` if it has none."""
    if isinstance(holder, Mapping):
        for key in MASK_KEYS:
            if key in holder:
                return holder[key]
    return default


def branch_starts(sizes: Sequence[int]) -> list[int]:
    """Compute each branch's first column in `legal`, for branches with `sizes` choices."""
    return list(accumulate(sizes, initial=0))[:-1]


def random_actions(spec: TeamSpec, observation: Arrays, rng: np.random.Generator) -> Arrays:
    """Sample uniform legal actions `[..., N, K]` and controls `[..., N, C]`.

    `observation` holds arrays `[..., N, ...]`.
    """
    actions = {}
    if spec.action_sizes:
        scores = np.where(observation["legal"], rng.random(observation["legal"].shape), -1)
        branches = np.split(scores, branch_starts(spec.action_sizes)[1:], axis=-1)
        actions["actions"] = np.stack([branch.argmax(-1) for branch in branches], -1).astype(np.int32)
    if spec.n_controls:
        shape = (*observation["alive"].shape, spec.n_controls)
        actions["controls"] = rng.uniform(-1, 1, shape).astype(np.float32)
    return actions


def _leaf_values(action: Any, space: Description) -> Iterator[Any]:
    """Yield the values of a nested `action` in the order of `leaves`, and refuse extra entries."""
    if space["kind"] not in ("Dict", "Tuple"):
        yield action
        return
    found = entries(action, space)
    if len(action) > len(found):
        unknown = action.keys() - {key for key, _, _ in found}
        raise Misfit(f"its space has no entry {unknown.pop()!r}")
    for _, value, child in found:
        yield from _leaf_values(value, child)


def _entry(mask: Any, path: Path) -> Any:
    """Return the part of a nested `mask` at `path`, or None if it has none."""
    for key in path:
        if mask is None:
            break
        mask = mask.get(key) if isinstance(mask, Mapping) else mask[key]
    return mask


def _flatten(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(part) for part in mask])
    return np.ravel(mask)
