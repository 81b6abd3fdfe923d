"""Describes Gymnasium and legacy Gym spaces as plain JSON, and traverses those descriptions."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from marl_envs.errors import InputError

Description = dict[str, Any]
Path = tuple[Any, ...]

_ACTION_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
_OBSERVATION_KINDS = (*_ACTION_KINDS, "Text", "OneOf", "Sequence", "Graph")
_UNBOUNDED = 1e30  # envs write "no bound" as the largest float too


def kind_of(space: Any) -> str:
    """Name the standard space class that `space` derives from, such as "Box".

    Classes are compared by name, since Gym's are not Gymnasium's.
    """
    names = (cls.__name__ for cls in type(space).__mro__)
    return next((name for name in names if name in _OBSERVATION_KINDS), type(space).__name__)


def describe(space: Any, where: str, *, action: bool = False) -> Description:
    """Describe a space as JSON. `where` names it in the error if it is not supported."""
    kind = kind_of(space)
    supported = _ACTION_KINDS if action else _OBSERVATION_KINDS
    if kind not in supported:
        raise InputError(
            f"{where} is a {kind}, which is not supported.\n"
            f"Use spaces of a fixed size, padded if need be: {', '.join(supported)}."
        )
    if kind in ("Dict", "Tuple", "OneOf"):
        items = space.spaces.items() if kind == "Dict" else enumerate(space.spaces)
        children = [[plain_key(k, where), describe(s, f"{where}[{k!r}]", action=action)] for k, s in items]
        return {"kind": kind, "children": children}
    if kind == "Sequence":
        return _describe_sequence(space, where) | _targets(space, where)
    if kind == "Graph":
        return _describe_graph(space, where) | _targets(space, where)
    if kind == "Text":
        return {"kind": kind, "length": int(space.max_length), "characters": sorted(space.character_set)}
    leaf = {"kind": kind, "shape": [int(n) for n in space.shape], "dtype": np.dtype(space.dtype).name}
    if kind in ("Discrete", "MultiDiscrete"):
        sizes = np.ravel(space.n if kind == "Discrete" else space.nvec)
        starts = np.broadcast_to(np.ravel(getattr(space, "start", 0)), sizes.shape)
        leaf.update(sizes=sizes.tolist(), starts=starts.tolist())
    elif kind == "Box" and action:
        leaf.update(low=_bounds(space.low), high=_bounds(space.high))
    elif kind == "Box" and leaf["dtype"] in ("uint8", "bool") and len(space.shape) in (2, 3):
        leaf.update(kind="Image", high=max(int(space.high.max(initial=1)), 1))
    return leaf | _targets(space, where) | (_names(space, where) if leaf["kind"] == "Box" else {})


def _describe_sequence(space: Any, where: str) -> Description:
    """Describe a Sequence. Gymnasium's has no maximum length, so the env must set `max_length` on it."""
    length = getattr(space, "max_length", None)
    if not isinstance(length, int | np.integer) or length < 1:
        raise InputError(
            f"{where} is a Sequence with no stated maximum.\n"
            "Give the space the most items that it can hold, as in `space.max_length = 8`."
        )
    item = describe(space.feature_space, f"An item of {where[0].lower()}{where[1:]}")
    stacked = bool(getattr(space, "stack", False))
    return {"kind": "Sequence", "length": int(length), "stack": stacked, "item": item}


def _describe_graph(space: Any, where: str) -> Description:
    """Describe a Graph. As in a Sequence, `length` and `item` are about its list of entities: the nodes."""
    sizes = [getattr(space, name, 0) for name in ("max_nodes", "max_edges")]
    if not all(isinstance(size, int | np.integer) and size >= 1 for size in sizes):
        raise InputError(
            f"{where} is a Graph with no stated maximum.\n"
            "Say the most that it can hold, as in `space.max_nodes = 8` and `space.max_edges = 20`."
        )
    graph: Description = {"kind": "Graph", "length": int(sizes[0]), "max_edges": int(sizes[1]), "edge": None}
    for key, name in (("item", "node_space"), ("edge", "edge_space")):
        features = getattr(space, name)
        if features is None:
            continue
        if kind_of(features) not in ("Box", "Discrete"):
            raise InputError(f"{where} has a {kind_of(features)} as its {name}. Use a Box or a Discrete.")
        item = describe(features, where)
        graph[key] = item if item["kind"] == "Discrete" else {"kind": "Box", "shape": item["shape"]}
    return graph


def _targets(space: Any, where: str) -> Description:
    """Read a space's `first_action`, if it has one, which says which actions target its entities."""
    first = getattr(space, "first_action", None)
    if first is None:
        return {}
    if not isinstance(first, int | np.integer):
        raise InputError(f"{where} has the first_action {first!r}. Make it a whole number.")
    return {"first_action": int(first)}


def _names(box: Any, where: str) -> Description:
    """Read a Box's `names`, if it has any: one for each value, or for each column of its last axis."""
    names = getattr(box, "names", None)
    if names is None:
        return {}
    columns = box.shape[-1] if box.shape else 1
    is_list = isinstance(names, list | tuple | np.ndarray) and all(isinstance(name, str) for name in names)
    if not is_list or len(names) not in (columns, box.low.size) or len(set(names)) < len(names):
        raise InputError(
            f"{where} has the names {names!r:.80}. Give a list of {columns} different strings, one a column."
        )
    return {"names": [str(name) for name in names]}


def mark_images(description: Description, space: Any, names: Collection[str], bare: str) -> list[str]:
    """Turn the Boxes among `names` in the `description` of `space` into images, from their bounds.

    `bare` is the name of a space with no nesting. Gives the names of all the leaves.
    """
    found = []
    for path, leaf in leaves(description):
        name = dotted(path, bare)
        found.append(name)
        if name not in names or leaf["kind"] == "Image":
            continue
        box = pick(space, path)
        if leaf["kind"] != "Box" or len(box.shape) not in (2, 3):
            raise InputError(f"images names '{name}', which is no Box with two or three axes. Leave it out.")
        low = _collapsed(box.low)
        high = _collapsed(box.high)
        if not (high - low < 2.0**31).all():
            raise InputError(
                f"images names '{name}', whose Box is unbounded. An image is stored in 256 levels between "
                "its bounds, so give the Box the smallest and the largest value that it holds."
            )
        leaf.update(kind="Image", high=255, bounds=[low.tolist(), high.tolist()])
    return found


def box_bounds(description: Description, space: Any) -> dict[str, dict[str, Any]]:
    """Collect the bounds of an observation's Boxes by name.

    They broadcast to the Box's shape, and None means no bound.
    """
    found = {}
    for path, leaf in leaves(description):
        if leaf["kind"] == "Box":
            ends = {"low": _collapsed(pick(space, path).low), "high": _collapsed(pick(space, path).high)}
            found[dotted(path, "obs")] = {
                key: np.reshape(np.array(_bounds(end), object), end.shape).tolist()
                for key, end in ends.items()
            }
    return found


def _collapsed(bounds: np.ndarray) -> np.ndarray:
    """Reduce `bounds` to one entry along each axis on which they do not vary."""
    for axis in range(bounds.ndim):
        if bounds.size and (bounds == bounds.take([0], axis)).all():
            bounds = bounds.take([0], axis)
    return bounds.astype(float)


def plain_key(key: Any, where: str) -> str | int:
    """Convert an agent's name or a Dict's key to a plain str or int, which JSON can store."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int | np.integer):
        return int(key)
    raise InputError(f"{where} has the key {key!r}. Use strings or integers as names.")


def leaves(space: Description, path: Path = ()) -> Iterator[tuple[Path, Description]]:
    """Yield the key path and the description of each space inside nested Dicts and Tuples, in order."""
    if space["kind"] in ("Dict", "Tuple"):
        for key, child in space["children"]:
            yield from leaves(child, (*path, key))
    else:
        yield path, space


def assemble(space: Description, values: Iterator[Any]) -> Any:
    """Build a nested value of `space` from its leaf `values`, given in the order of `leaves`."""
    if space["kind"] == "Dict":
        return {key: assemble(child, values) for key, child in space["children"]}
    if space["kind"] == "Tuple":
        return tuple(assemble(child, values) for _, child in space["children"])
    return next(values)


def pick(value: Any, path: Path) -> Any:
    """Look up the entry of the nested `value` at the key `path`."""
    for key in path:
        value = value[key]
    return value


def dotted(path: Path, bare: str) -> str:
    """Join the keys in `path` with dots to name a leaf. Return `bare` for a space with no nesting."""
    return ".".join(map(str, path)) or bare


def space_of(value: Any) -> Any:
    """Infer an unbounded space that holds `value`, for envs that declare none."""
    from gymnasium import spaces

    if isinstance(value, Mapping):
        return spaces.Dict({key: space_of(item) for key, item in value.items()})
    if isinstance(value, tuple | list) and any(not np.isscalar(item) for item in value):
        return spaces.Tuple([space_of(item) for item in value])
    array = np.asarray(value)
    if array.dtype in (np.uint8, np.bool_):
        return spaces.Box(0, 255 if array.dtype == np.uint8 else 1, array.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape, np.float32)


def _bounds(values: np.ndarray) -> list[float | None]:
    return [value if abs(value) < _UNBOUNDED else None for value in np.ravel(values).tolist()]
