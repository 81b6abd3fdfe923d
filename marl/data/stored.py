"""Read a user's HDF5 file of episodes, and refuse unusable data with a message that names it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import h5py
import numpy as np

from marl import batch as batches
from marl.data.shards import FORMAT_VERSION, MANIFEST, field_names
from marl.errors import InputError
from marl.files import check_format
from marl_envs import TeamSpec
from marl_envs.codec.actions import branch_starts
from marl_envs.fields import INFO
from marl_envs.spec import Arrays, Layout

_FLAGS_AT_ONCE = 2**22
_OF_A_STEP = (
    "actions",
    "controls",
    "reward",
    "terminated",
    "truncated",
    "mask",
    "own_reward",
    "own_truncated",
)


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(
            f"The dataset {path} is damaged, or is not an HDF5 file ({error}). "
            "Give a file from `marl-run collect` or marl.write_dataset, a file in PyMARL's layout, or a run "
            "folder."
        ) from None


class StoredEpisodes:
    """One file in the toolkit's own layout. Its shapes are checked at once, and its values as they are read.

    Attributes:
        lengths: The real steps in each row. Rows with none are passed over.
        team_reward: The rule behind `reward`, where the file states one.
        fields: The env's and an actor's fields that it holds, beside those of every run.
    """

    legal_key = "legal"

    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path = path
        self._check_links(file)
        self.team_reward = str(file.attrs["team_reward"]) if "team_reward" in file.attrs else None
        self.fields: Layout = {}
        self.spec, (rows, steps) = self._survey(file)
        at_once = max(1, _FLAGS_AT_ONCE // steps)
        pieces = [self._lengths(file, slice(i, i + at_once)) for i in range(0, rows, at_once)]
        self.lengths = np.concatenate(pieces)

    def blocks(self, size: int) -> Iterator[slice]:
        """Yield slices of rows that take about `size` bytes each, once padded to their longest."""
        room = size // batches.step_bytes(self.spec, self.fields)
        start = 0
        longest = 0
        for row, length in enumerate(self.lengths.tolist()):
            if longest and (row + 1 - start) * (max(longest, length) + 1) > room:
                yield slice(start, row)
                longest = 0
            if not longest:
                start = row
            longest = max(longest, length)
        if longest:
            yield slice(start, len(self.lengths))

    def read(self, rows: slice) -> Arrays:
        """Read and check these rows, and return them as a batch with zeros for padding."""
        lengths = self.lengths[rows]
        seen = (np.arange(lengths.max() + 1) <= lengths[:, None]) & (lengths > 0)[:, None]
        with opened(self.path) as file:
            batch = self._arrays(file, rows, seen)
        if "actions" in batch:
            self._check_actions(batch, rows, seen)
        early = (batch["terminated"] | batch["truncated"])[:, :-1] & batch["mask"][:, 1:]
        self._refuse_any(early, rows, "'terminated' or 'truncated' is set before the episode's last step")
        return {key: array[lengths > 0] for key, array in batch.items()}

    def _survey(self, file: h5py.File) -> tuple[TeamSpec, tuple[int, ...]]:
        """Check the file's attributes and shapes. Return the team, and the numbers of rows and steps."""
        try:
            version = int(file.attrs["format_version"])
        except (KeyError, TypeError, ValueError):
            self._refuse("its attribute 'format_version' is missing")
        check_format(self.path, version, FORMAT_VERSION)
        try:
            spec = TeamSpec.from_json(json.loads(file.attrs["spec"]))
            layout = batches.step_layout(spec)
        except (KeyError, TypeError, ValueError, AttributeError):
            self._refuse("its attribute 'spec' is missing or incomplete")
        rows, steps = self._shape(file, "mask", "episodes", "T")
        stored = field_names(file)
        names = [key.removeprefix(INFO) for key in stored if key.startswith(INFO)]
        possible = batches.env_fields(spec, own_reward=True, record_info=names)
        self.fields = {key: entry for key, entry in possible.items() if key in stored}
        self.fields |= {key: (file[key].shape[2:], np.dtype(np.float32)) for key in _of_an_actor(file)}
        for key, (shape, _) in (layout | self.fields).items():
            self._shape(file, key, rows, steps + batches.is_observed(key), *shape)
        return spec, (rows, steps)

    def _lengths(self, file: h5py.File, rows: slice) -> np.ndarray:
        return self._count(file, "mask", rows)

    def _arrays(self, file: h5py.File, rows: slice, seen: np.ndarray) -> Arrays:
        return {
            key: self._take(file, key, rows, seen if batches.is_observed(key) else seen[:, 1:], *entry)
            for key, entry in (batches.step_layout(self.spec) | self.fields).items()
        }

    def _shape(self, file: h5py.File, key: str, *wanted: int | str) -> tuple[int, ...]:
        """Check that an array's shape is `wanted`, and return it. A name stands for any size above 0."""
        found = file.get(key)
        if not isinstance(found, h5py.Dataset):
            self._refuse(f"the key '{key}' is missing. It has: {', '.join(list(file)[:20]) or 'nothing'}")
        if found.dtype.kind not in "biuf":
            self._refuse(f"'{key}' holds {found.dtype}, where numbers are needed")
        shape = found.shape or ()
        fits = (n > 0 if isinstance(w, str) else n == w for n, w in zip(shape, wanted, strict=False))
        if len(shape) != len(wanted) or not all(fits):
            self._refuse(f"'{key}' has shape {list(shape)}, where [{', '.join(map(str, wanted))}] is needed")
        return tuple(shape)

    def _count(self, file: h5py.File, key: str, rows: slice) -> np.ndarray:
        """Count the flags that are set in each row. They must come first, with no gap."""
        everywhere = np.ones((len(range(len(file[key]))[rows]), file[key].shape[1]), bool)
        flags = self._take(file, key, rows, everywhere, (), bool)
        self._refuse_any(~flags[:, :-1] & flags[:, 1:], rows, f"'{key}' has a gap")
        return np.asarray(flags.sum(axis=1))

    def _take(
        self, file: h5py.File, key: str, rows: slice, real: np.ndarray, shape: tuple[int, ...], dtype: object
    ) -> np.ndarray:
        """Read an array as `dtype`, with shape `[*real.shape, *shape]`, and check its values.

        Entries that are not `real` may hold anything, and become 0.
        """
        given = file[key][rows, : real.shape[1]].reshape(*real.shape, *shape)
        given[~real] = 0
        with np.errstate(all="ignore"):
            array: np.ndarray = given.astype(dtype, copy=False)
        if given.dtype.kind == "f":
            finite = np.isfinite(array if array.dtype.kind == "f" else given)
            self._refuse_any(~finite, rows, f"'{key}' holds NaN or an infinite value")
        if array.dtype.kind != "f" and array is not given:
            kind = "0 or 1" if array.dtype.kind == "b" else f"a whole number in the range of {array.dtype}"
            self._refuse_any(array != given, rows, f"'{key}' holds a value that is not {kind}")
        return array

    def _check_actions(self, batch: Arrays, rows: slice, seen: np.ndarray) -> None:
        sizes = self.spec.action_sizes
        starts = branch_starts(sizes)
        legal = batch["legal"]
        for key, least in (("actions", 0), ("last_actions", -1)):
            outside = (batch[key] < least) | (batch[key] >= sizes)
            counts = " and ".join(map(str, sizes))
            self._refuse_any(outside, rows, f"'{key}' is out of range for {counts} actions")
        # Many files allow nothing to a dead agent, or after the last step. Such an agent has choice 0.
        legal[..., starts] |= ~np.logical_or.reduceat(legal, starts, axis=-1) & seen[..., None, None]
        allowed = np.take_along_axis(legal[:, :-1], batch["actions"] + np.array(starts, int), axis=-1)
        forbidden = ~allowed & batch["mask"][..., None, None]
        self._refuse_any(forbidden, rows, f"'actions' holds an action that '{self.legal_key}' forbids")

    def _check_links(self, file: h5py.File) -> None:
        """Refuse a file that links to outside data: reading it would read other files on this machine."""

        def outside(name: str, link: object) -> str | None:
            found = file[name] if isinstance(link, h5py.HardLink) else None
            borrowed = isinstance(found, h5py.Dataset) and (found.is_virtual or found.external)
            return name if borrowed or isinstance(link, h5py.ExternalLink) else None

        if name := file.visititems_links(outside):
            raise InputError(
                f"The dataset {self.path} cannot be used: '{name}' links to another file. "
                "Copy the data into the file itself."
            )

    def _refuse_any(self, wrong: np.ndarray, rows: slice, problem: str) -> None:
        if wrong.any():
            row, step = np.unravel_index(wrong.argmax(), wrong.shape)[:2]
            self._refuse(f"{problem}, first in episode {rows.start + row} at step {step}")

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(
            f"The dataset {self.path} cannot be used: {problem}. "
            "Mend the file; docs/datasets.md has the layouts."
        )


def _of_an_actor(file: h5py.File) -> list[str]:
    """List the arrays that a user's actor kept, and those that it recorded, which only replay holds."""
    arrays = [key for key, found in file.items() if isinstance(found, h5py.Dataset) and found.ndim > 1]
    if not Path(file.filename).with_name(MANIFEST).exists():
        return [key for key in arrays if key.startswith(batches.EXTRA)]
    usual = {*batches.OBSERVED, *batches.PER_SEQUENCE, *batches.OF_THE_POLICY, *_OF_A_STEP} - {batches.EXTRA}
    return [key for key in arrays if batches.kind_of(key) not in usual]
