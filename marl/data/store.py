"""Consecutively numbered sequences of experience: sealed shards on disk, and the newest in RAM."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from marl import batch as batches
from marl.data import shards
from marl.files import TEMPORARY, write_json
from marl_envs import TeamSpec
from marl_envs.spec import Arrays


@dataclass
class Chunk:
    """The rows numbered from `first`. `entry` is the chunk's line in the manifest, once it has a file."""

    first: int
    rows: int
    arrays: Arrays
    entry: dict[str, Any] | None = None


def gather(chunks: list[Chunk], numbers: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Arrays:
    """Gather a batch: `lengths` steps from each of the rows `numbers`, beginning at `starts`.

    Padding repeats each row's last step, so the result does not depend on which chunk holds a row.
    """
    times = np.arange(lengths.max() + 1)
    observed = starts[:, None] + np.minimum(times, lengths[:, None])
    done = starts[:, None] + np.minimum(times[:-1], lengths[:, None] - 1)
    common = chunks[0].arrays.keys() & chunks[-1].arrays.keys() - {"mask"}
    like = {key: array for key, array in chunks[0].arrays.items() if key in common}
    batch = batches.blank(like, len(numbers), len(times) - 1)
    owners = np.searchsorted([chunk.first for chunk in chunks], numbers, side="right") - 1
    for owner in np.unique(owners):
        chunk = chunks[owner]
        chosen = np.flatnonzero(owners == owner)
        rows = numbers[chosen] - chunk.first
        width = chunk.arrays["mask"].shape[1]
        whole = (lengths[chosen] == width).all() and width == len(times) - 1
        step_places = rows[:, None] * width + done[chosen]
        observed_places = rows[:, None] * (width + 1) + observed[chosen]
        for key, into in batch.items():
            array = chunk.arrays[key]
            if whole or key in batches.PER_SEQUENCE:
                into[chosen] = array[rows]
            else:
                flat = array.reshape(-1, *array.shape[2:])
                places = observed_places if batches.is_observed(key) else step_places
                into[chosen] = flat.take(places, axis=0)
    if "memory" in batch:
        batch["memory"][starts > 0] = 0  # it was stored for the row's start; burn-in stands in elsewhere
    return batch | {"mask": times[:-1] < lengths[:, None]}


def open_chunks(folder: Path, manifest: dict[str, Any]) -> list[Chunk]:
    """Verify and map a manifest's shards."""
    shards.allow_open_files(len(manifest["shards"]))
    return [
        Chunk(entry["first_row"], entry["rows"], shards.map_shard(shards.verified(folder, entry)), entry)
        for entry in manifest["shards"]
    ]


class Store:
    """Appends rows, seals them into shards of about `shard_bytes`, and drops the oldest on request.

    A checkpoint writes the tail as a shard too but keeps it open in RAM. So frequent checkpoints do not
    multiply the files that are mapped.
    """

    def __init__(self, folder: Path, spec: TeamSpec, team_reward: str, shard_bytes: int) -> None:
        self._folder = folder
        self._shard_bytes = shard_bytes
        self._spec = spec
        self._team_reward = team_reward
        self._sealed: list[Chunk] = []
        self._tail = Chunk(0, 0, {})
        self._needed: set[str] = set()
        self._published: dict[str, Any] = {}
        self.first = 0

    @property
    def chunks(self) -> list[Chunk]:
        return [*self._sealed, self._tail] if self._tail.rows else self._sealed

    def append(self, experience: Arrays) -> None:
        """Add a batch's sequences. A shard holds the same arrays for all of its own."""
        experience = {key: array for key, array in experience.items() if key != "start_step"}
        if self._tail.rows and experience.keys() != self._tail.arrays.keys():
            self._seal()
        tail = self._tail
        rows, steps = experience["mask"].shape
        room, width = tail.arrays["mask"].shape if tail.arrays else (0, 0)
        if tail.rows + rows > room or steps > width:
            grown = batches.blank(experience, max(room, (tail.rows + rows) * 3 // 2), max(steps, width))
            batches.paste(grown, 0, self._tail_rows())
            tail.arrays = grown
        batches.paste(tail.arrays, tail.rows, experience)
        tail.rows += rows
        tail.entry = None
        if sum(array.nbytes for array in self._tail_rows().values()) >= self._shard_bytes:
            self._seal()

    def drop_before(self, number: int) -> None:
        self.first = number
        if self._sealed and self._sealed[0].first + self._sealed[0].rows <= number:
            self._sealed = [chunk for chunk in self._sealed if chunk.first + chunk.rows > number]
            self._publish()

    def save(self) -> dict[str, Any]:
        """Write the tail, and return the manifest."""
        tail = self._tail
        if (evicted := self.first - tail.first) > 0:
            self._tail = Chunk(
                self.first, tail.rows - evicted, {k: v[evicted:] for k, v in tail.arrays.items()}
            )
        if tail.rows:
            self._write_tail()
        return self._publish()

    def restore(self, manifest: dict[str, Any]) -> None:
        self._sealed = open_chunks(self._folder, manifest)
        self.first = manifest["first_row"]
        if manifest["last_is_open"]:
            self._tail = self._sealed.pop()
            self._tail.arrays = {key: array.copy() for key, array in self._tail.arrays.items()}
        else:
            self._tail = Chunk(self._sealed[-1].first + self._sealed[-1].rows if self._sealed else 0, 0, {})

    def files(self) -> list[str]:
        return [chunk.entry["file"] for chunk in self.chunks if chunk.entry]

    def release(self, needed: Iterable[str]) -> None:
        self._needed = set(needed)
        self._publish()

    def _seal(self) -> None:
        tail = self._tail
        entry = self._write_tail()
        self._sealed.append(
            Chunk(tail.first, tail.rows, shards.map_shard(self._folder / entry["file"]), entry)
        )
        self._tail = Chunk(tail.first + tail.rows, 0, {})
        self._publish()

    def _tail_rows(self) -> Arrays:
        return {key: array[: self._tail.rows] for key, array in self._tail.arrays.items()}

    def _write_tail(self) -> dict[str, Any]:
        tail = self._tail
        if tail.entry is None:
            rows = self._tail_rows()
            tail.entry = shards.write_shard(self._folder, tail.first, rows, self._spec, self._team_reward)
        return tail.entry

    def _publish(self) -> dict[str, Any]:
        """Replace the manifest, and only then delete the files that neither it nor a checkpoint lists."""
        entries = [chunk.entry for chunk in self.chunks if chunk.entry]
        manifest = shards.manifest(entries, self.first, last_is_open=self._tail.entry is not None)
        if manifest != self._published:
            write_json(self._folder / shards.MANIFEST, manifest)
            self._published = manifest
        kept = self._needed.union(self.files())
        for path in [*self._folder.glob("rows-*.h5"), *self._folder.glob(f"*{TEMPORARY}")]:
            if path.name not in kept:
                with suppress(PermissionError):  # Windows keeps a mapped file; a later pass gets it
                    path.unlink()
        return manifest
