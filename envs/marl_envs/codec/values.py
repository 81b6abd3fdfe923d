"""The checks on every observation, action, reward, flag and agent's name that comes from a user.

A value must have its space's shape, kind of number and range. Forms that cannot change its meaning pass:
lists, any width of float, 2.0 for 2, and a scalar for the shape `(1,)`.
"""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.codec.graphs import graph_columns
from marl_envs.codec.spaces import Description, Path, dotted
from marl_envs.errors import EnvError, InputError, nearest
from marl_envs.spec import MASK_KEYS

EVERYONE = "__all__"  # RLlib's name for all agents at once
NOT_AGENTS = ("world_state", "state", EVERYONE)  # what envs put beside the agents' observations

_LARGEST = float(np.finfo(np.float32).max)


class Misfit(InputError, EnvError):
    """A value that does not fit its space. It is bad input, and often an env's."""


def array_of(value: Any, shape: Sequence[int] | None, whole: bool = False) -> np.ndarray:
    """Read `value` as finite numbers of this `shape`, or of any. With `whole`, refuse fractions."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise Misfit("its rows differ in length") from None
    if array.dtype == object and all(isinstance(item, numbers.Real) for item in array.flat):
        array = array.astype(float)  # as a row of a table with mixed columns is
    if array.dtype.kind not in "biuf" or np.ma.is_masked(value):
        raise Misfit(f"it is {reprlib.repr(value)}, where numbers are needed")
    if shape is not None and array.shape != tuple(shape):
        if {array.shape, tuple(shape)} != {(), (1,)}:
            raise Misfit(f"its shape is {array.shape}, but its space says {tuple(shape)}")
        array = array.reshape(shape)
    if array.dtype.kind == "f":
        if not float(np.abs(array).max(initial=0)) <= _LARGEST:
            raise Misfit("it holds NaN or infinity, where finite numbers are needed")
        if whole:
            _refuse_any(array, array != np.floor(array), "is not a whole number")
    return array


def choices_of(value: Any, space: Description) -> np.ndarray:
    """Read a value of a Discrete, MultiDiscrete or MultiBinary `space` as flat choices, counted from 0."""
    count = math.prod(space["shape"])
    sizes = space.get("sizes", [2] * count)
    starts = space.get("starts", [0] * count)
    items = array_of(value, space["shape"]).ravel().tolist()
    for item, size, start in zip(items, sizes, starts, strict=True):
        if item != int(item) or not start <= item < start + size:
            raise Misfit(f"{item} is not a whole number from {start} to {start + size - 1}")
    return np.array(items, np.int64) - np.array(starts, np.int64)


def number(value: Any, what: str) -> float:
    """Read one finite number. `what` names it in an error, as in "The reward"."""
    try:
        return float(array_of(value, ()))
    except Misfit:
        raise Misfit(f"{what} is {reprlib.repr(value)}. It must be one finite number.") from None


def flag(value: Any, what: str) -> bool:
    """Read True or False, which may be written as 1 or 0."""
    try:
        return bool(choices_of(value, {"shape": ()})[0])
    except Misfit:
        raise Misfit(f"{what} is {reprlib.repr(value)}. It must be True or False.") from None


def check_names(
    given: Iterable[Any], agents: Collection[Any], what: str, extras: Collection[str] = NOT_AGENTS
) -> None:
    """Refuse a name that is none of `agents` or `extras`. `what` holds the names, as in "the rewards"."""
    for name in given:
        if name not in agents and name not in extras:
            hint = nearest(str(name), map(str, agents))
            raise Misfit(
                f"There is no agent {name!r}, which is named in {what}.{hint} "
                f"The agents are: {', '.join(map(repr, agents))}."
            )


def entries(value: Any, space: Description, optional: Collection[Any] = ()) -> list[tuple[Any, Any, Any]]:
    """List the key, value and space of each entry of a Dict or Tuple, except those in `optional`."""
    children = {key: child for key, child in space["children"] if key not in optional}
    if space["kind"] == "Tuple":
        if not isinstance(value, tuple | list | np.ndarray) or _length(value) != len(children):
            raise Misfit(f"it is {reprlib.repr(value)}, where a tuple of {len(children)} is needed")
    elif not isinstance(value, Mapping):
        given = "a bare array" if isinstance(value, np.ndarray) else reprlib.repr(value)
        raise Misfit(f"{given} was given, where a dict of {', '.join(map(repr, children))} is needed")
    elif missing := [key for key in children if key not in value]:
        raise Misfit(f"it lacks the entry {missing[0]!r}")
    return [(key, value[key], child) for key, child in children.items()]


def check_observation(
    value: Any, space: Description, bounds: Mapping[str, Any], bare: str = "obs", path: Path = ()
) -> None:
    """Refuse an observation, or a state, that is no value of `space`.

    Args:
        bounds: The `low` and `high` of the Boxes whose range is checked, by name.
        bare: The name of a space with no nesting.
        path: The keys that lead to `value`, where it is part of another.
    """
    name = dotted(path, bare)
    try:
        inner = _inner_values(value, space, is_top=not path)
        if inner is None:
            _check_leaf(value, space, bounds.get(name))
    except Misfit as error:
        raise Misfit(f"in field '{name}', {error}" if path else str(error)) from None
    for key, item, child in inner or ():
        check_observation(item, child, bounds, bare, (*path, key))


def _inner_values(value: Any, space: Description, is_top: bool) -> list[tuple[Any, Any, Any]] | None:
    """List the key, value and space of each child of a compound value, or return None for a leaf."""
    kind = space["kind"]
    if kind in ("Dict", "Tuple"):
        return entries(value, space, optional=MASK_KEYS if is_top else ())
    if kind == "OneOf":
        if _length(value) != 2:
            raise Misfit("it must be a pair of an option's index and its value")
        option = int(choices_of(value[0], {"shape": (), "sizes": [len(space["children"])]})[0])
        return [(option, value[1], space["children"][option][1])]
    if kind != "Sequence":
        return None
    if space["stack"] and space["item"]["kind"] in ("Dict", "Tuple"):  # each field lists all the items
        fields = entries(value, space["item"])
        return [(key, column, space | {"item": child}) for key, column, child in fields]
    if _length(value) is None or isinstance(value, Mapping):
        raise Misfit(f"it is {reprlib.repr(value)}, where a list of items is needed")
    return [(i, item, space["item"]) for i, item in enumerate(value)]


def _check_leaf(value: Any, space: Description, bounds: Mapping[str, Any] | None) -> None:
    kind = space["kind"]
    if kind in ("Discrete", "MultiDiscrete", "MultiBinary"):
        choices_of(value, space)
    elif kind == "Text":
        if not isinstance(value, str):
            raise Misfit(f"it is {reprlib.repr(value)}, where text is needed")
    elif kind == "Graph":
        try:
            columns = graph_columns(value, space)
        except (ValueError, TypeError) as error:
            raise Misfit(str(error)) from None
        array_of(columns, None)
    elif kind == "Padded":  # the vector of a batched env's agent, which may be narrower than the widest
        array_of(value, (_length(value) or 1,))
    else:
        array = array_of(value, space["shape"], whole=not space.get("dtype", "uint8").startswith("float"))
        if kind == "Image" and "bounds" not in space:
            high = space["high"]
            _refuse_any(array, (array < 0) | (array > high), f"is not from 0 to {high}")
        elif bounds:
            _check_range(array, bounds)


def _check_range(array: np.ndarray, bounds: Mapping[str, Any]) -> None:
    """Refuse a value that lies outside its bounds by more than the distance between them.

    Real readings overshoot a little, and so does the last one of many an episode. A network takes those as
    they are. Zero passes too, since it stands for an absent entity.
    """
    low = np.array(bounds["low"], float)  # NaN where there is no bound
    high = np.array(bounds["high"], float)
    if any(n not in (1, size) for end in (low, high) for n, size in zip(end.shape, array.shape, strict=True)):
        return  # bounds for each of another number of entities
    one_sided = np.fmax(np.fmax(np.abs(low), np.abs(high)), 1)
    margin = np.where(np.isnan(high - low), one_sided, high - low)
    wrong = ((array < low - margin) | (array > high + margin)) & (array != 0)
    if wrong.any():
        least = np.broadcast_to(np.fmax(low, -np.inf), array.shape)[wrong][0]
        most = np.broadcast_to(np.fmin(high, np.inf), array.shape)[wrong][0]
        _refuse_any(array, wrong, f"is far outside its bounds, {least:g} to {most:g}")


def _refuse_any(array: np.ndarray, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise Misfit(f"{array[wrong][0].item():.9g} {problem}")


def _length(value: Any) -> int | None:
    try:
        return len(value)
    except TypeError:
        return None
