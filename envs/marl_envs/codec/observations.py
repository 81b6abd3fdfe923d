"""Writes one agent's own observations, or an env's own state, into the toolkit's arrays."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from marl_envs.codec.graphs import graph_columns, graph_parts
from marl_envs.codec.images import ImageFormat
from marl_envs.codec.spaces import Description, Path, dotted, leaves, pick
from marl_envs.errors import EnvError, InputError
from marl_envs.spec import MASK_KEYS, Arrays, Image, Part

Fill = Callable[[Any, np.ndarray], None]  # writes a value into zeroed columns


class SpaceEncoder:
    """Encodes the values of one space as a flat vector and images, and keeps their frame stacks.

    Attributes:
        parts: Each leaf that is not an image, in its newest frame, as if it were agent 0's.
        graphs: The parts that are the nodes of a graph.
        width: The number of columns, all stacked frames included.
        mask_key: The entry of the observation that is an action mask and so no feature.
    """

    def __init__(
        self,
        space: Description,
        array: str,
        owner: str,
        images: list[Image],
        *,
        resize: Sequence[int] | None = None,
        greyscale: bool = False,
        frame_stack: int = 1,
    ) -> None:
        """Lay out `space` in `array`, which is "obs" or "state".

        `images` lists that array's images, and any that are missing from it are appended.
        """
        self._array = array
        self._owner = owner
        self._stack = frame_stack
        keys = [key for key, _ in space["children"]] if space["kind"] == "Dict" and array == "obs" else []
        self.mask_key = next((key for key in MASK_KEYS if key in keys), None)
        self._vectors: list[tuple[Path, slice, Fill]] = []
        self._images: list[tuple[Path, str, ImageFormat]] = []
        self.graphs: list[Part] = []
        self.parts: list[Part] = []
        start = 0
        for path, leaf in leaves(space):
            name = dotted(path, array)
            if path[:1] == (self.mask_key,):
                continue
            if leaf["kind"] == "Image":
                if "first_action" in leaf:
                    raise InputError(f"'{name}' has a first_action, but is an image. Make it a float Box.")
                form = ImageFormat(leaf, resize, greyscale)
                image = Image(name, (*form.shape[:2], form.shape[2] * frame_stack), form.high)
                if image not in images:
                    images.append(image)
                self._images.append((path, f"{array}_image{images.index(image)}", form))
                continue
            size, fill = _filler(leaf)
            self._vectors.append((path, slice(start, start + size), fill))
            if leaf["kind"] == "Graph":
                nodes, *others = graph_parts(name, leaf, start)
                self.parts += [nodes, *others]
                self.graphs.append(nodes)
            else:
                shape = _own_shape(leaf, size)
                self.parts.append(Part(name, 0, "obs", start, start + size, shape, leaf.get("first_action")))
            start += size
        self._frame_width = start
        self._stacks_columns = frame_stack > 1 and array == "obs" and start > 0
        self.width = start * frame_stack if self._stacks_columns else start
        flat = space["kind"] == "Box" and len(space["shape"]) == 1 and start > 0 and frame_stack == 1
        self._flat_shape = (start,) if flat else None
        self._frames: dict[str, deque[np.ndarray]] = {}

    def reset(self) -> None:
        """Forget the stacked frames."""
        self._frames.clear()

    def write(self, value: Any, out: Arrays, at: tuple[int, ...], peek: bool = False) -> None:
        """Encode `value` into `out[key][at]`, which holds zeros.

        With `peek`, only the newest frame's vector is written, and the stacks stay as they are.
        """
        path: Path = ()
        try:
            if type(value) is np.ndarray and value.shape == self._flat_shape:
                out[self._array][at][: self.width] = value
                return
            if self.width:
                vector = out[self._array][at]
                for path, columns, fill in self._vectors:
                    fill(pick(value, path), vector[columns])
                if self._stacks_columns and not peek:
                    frames = self._remember(self._array, vector[: self._frame_width])
                    vector[: self.width] = np.concatenate(frames[::-1])
            for path, key, form in () if peek else self._images:
                image = form.convert(pick(value, path))
                out[key][at] = np.dstack(self._remember(key, image)) if self._stack > 1 else image
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            cause = f"it lacks the entry {error}" if isinstance(error, KeyError) else str(error)
            if isinstance(error, IndexError | TypeError) and path and isinstance(value, np.ndarray):
                cause = "a bare array was given, where the space has named or nested parts"
            field = dotted(path, self._array)
            raise EnvError(
                f"Field '{field}' of {self._owner} does not fit its space: {cause}.\n"
                "Give a value that fits, or change the env's space so that it holds every value."
            ) from None

    def _remember(self, key: str, frame: np.ndarray) -> list[np.ndarray]:
        """Push `frame` onto the stack `key`, and return the stack, oldest frame first.

        An episode's first frame stands in for earlier ones.
        """
        frame = frame.copy()
        if key not in self._frames:
            self._frames[key] = deque([frame] * self._stack, self._stack)
        self._frames[key].append(frame)
        return list(self._frames[key])


def _own_shape(leaf: Description, size: int) -> tuple[int, ...]:
    """Return the shape of a leaf's `size` columns, or `()` if they are flat."""
    if leaf["kind"] == "Sequence":
        return leaf["length"], size // leaf["length"]
    return tuple(leaf["shape"]) if leaf["kind"] in ("Box", "MultiBinary") and len(leaf["shape"]) > 1 else ()


def _filler(leaf: Description) -> tuple[int, Fill]:
    """Return the number of columns that a leaf takes, and the function that fills them."""
    if leaf["kind"] in ("Discrete", "MultiDiscrete"):
        return _one_hot(leaf["sizes"], leaf["starts"])
    if leaf["kind"] == "Text":
        return _text(leaf["length"], leaf["characters"])
    if leaf["kind"] == "Sequence":
        return _sequence(leaf["item"], leaf["length"], leaf["stack"])
    if leaf["kind"] == "Graph":
        return graph_parts("", leaf)[-1].stop, lambda value, columns: np.copyto(
            columns, graph_columns(value, leaf)
        )
    if leaf["kind"] == "OneOf":
        return _one_of([child for _, child in leaf["children"]])
    size = math.prod(leaf["shape"])
    least = 0 if leaf["kind"] == "Padded" else size

    def fill(value: Any, columns: np.ndarray) -> None:
        array = np.asarray(value)
        if not least <= array.size <= size:
            raise ValueError(f"its shape is {array.shape}, but its space says {tuple(leaf['shape'])}")
        columns[: array.size] = array.ravel()

    return size, fill


def _one_hot(sizes: list[int], starts: list[int]) -> tuple[int, Fill]:
    branches = list(zip(accumulate(sizes, initial=0), sizes, starts, strict=False))

    def fill(value: Any, columns: np.ndarray) -> None:
        values = [value] if type(value) is int else np.ravel(value).tolist()
        if len(values) != len(branches):
            raise ValueError(f"it holds {len(values)} values, but its space says {len(branches)}")
        for item, (offset, size, start) in zip(values, branches, strict=True):
            if not start <= item < start + size or item != int(item):
                raise ValueError(f"{item} is not a whole number from {start} to {start + size - 1}")
            columns[offset + int(item) - start] = 1

    return sum(sizes), fill


def _text(length: int, characters: list[str]) -> tuple[int, Fill]:
    index = {character: i for i, character in enumerate(characters)}

    def fill(value: Any, columns: np.ndarray) -> None:
        if len(value) > length or not set(value) <= index.keys():
            raise ValueError(f"{value!r} is too long or holds a character outside the space")
        for position, character in enumerate(value):
            columns[position * len(index) + index[character]] = 1

    return length * len(index), fill


def _one_of(options: list[Description]) -> tuple[int, Fill]:
    """Encode a OneOf as a one-hot choice, then columns for every option. Only the chosen one is filled."""
    width = len(options)
    fields = []
    for option in options:
        width, own = _fields(option, width)
        fields.append(own)

    def fill(value: Any, columns: np.ndarray) -> None:
        choice, content = value
        for path, where, fill_leaf in fields[choice]:
            fill_leaf(pick(content, path), columns[where])
        columns[choice] = 1

    return width, fill


def _sequence(item: Description, length: int, stacked: bool) -> tuple[int, Fill]:
    """Encode a Sequence as a row per item, padded with rows of zeros.

    An item's row ends in a 1, so that it never looks like padding.
    """
    width, fields = _fields(item, 0)

    def fill(value: Any, columns: np.ndarray) -> None:
        table = columns.reshape(length, width + 1)
        for path, where, fill_leaf in fields:
            entries = pick(value, path) if stacked else [pick(each, path) for each in value]
            if len(entries) > length:
                raise ValueError(f"it holds {len(entries)} items, but its max_length is {length}")
            for row, entry in zip(table, entries, strict=False):
                fill_leaf(entry, row[where])
            table[: len(entries), -1] = 1

    return length * (width + 1), fill


def _fields(space: Description, start: int) -> tuple[int, list[tuple[Path, slice, Fill]]]:
    """Lay the leaves of `space` side by side from column `start`; return the column after them too."""
    fields = []
    for path, leaf in leaves(space):
        size, fill = _filler(leaf)
        fields.append((path, slice(start, start + size), fill))
        start += size
    return start, fields
