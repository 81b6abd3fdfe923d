"""Stored episodes as a read-only source. They are checked and copied once into shards, and then mapped."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from marl import batch as batches
from marl.config.common import Config
from marl.config.resolved import ReplayPlan
from marl.data import shards
from marl.data.foreign import refuse_other_formats
from marl.data.pymarl import PyMARLEpisodes
from marl.data.replay import Sampled
from marl.data.store import Chunk, gather, open_chunks
from marl.data.stored import StoredEpisodes, opened
from marl.errors import InputError, RunError
from marl.files import read_json, write_json
from marl_envs import TeamSpec
from marl_envs.check.habits import masks_shown
from marl_envs.codec.spaces import leaves
from marl_envs.codec.translator import Codec
from marl_envs.compare import check_alike
from marl_envs.errors import nearest
from marl_envs.fields import INFO
from marl_envs.spec import Arrays, Layout

HELD_OUT = "held-out"  # a folder beside the shards of a dataset's copy
_BLOCK_BYTES = 8_000_000


class DatasetFiles:
    """Episodes that are sampled as one: files in either layout, and run folders' replay."""

    def __init__(self, *paths: str | Path) -> None:
        self.name = " and ".join(map(str, paths))
        self._files = [file for path in paths for file in _files_at(Path(path))]
        self.lengths = np.concatenate([file.lengths for file in self._files])
        # Where only some files describe their spaces, they speak for the others.
        self.spec = next((file.spec for file in self._files if file.spec.native), self._files[0].spec)
        self.team_reward = next(filter(None, (file.team_reward for file in self._files)), None)
        self.fields = self._files[0].fields
        for file in self._files:
            check_alike(
                file.spec, self.spec, f"Another file than {file.path}", with_state=True, owner="dataset"
            )
            _check_names(file, self._files)
            if file.team_reward not in (None, self.team_reward):
                raise InputError(
                    f"The rewards in {file.path} are the agents' {file.team_reward}, and another file's are "
                    f"their {self.team_reward}. Store them all with the same team_reward."
                )
            self.fields = {key: entry for key, entry in self.fields.items() if key in file.fields}
        self._step_bytes = batches.step_bytes(self.spec, self.fields)
        # Twice replay's size, so that each of replay's shards stays one.
        size = 2 * shards.shard_bytes(int(self.lengths.sum()) * self._step_bytes)
        self._blocks = [(file, rows) for file in self._files for rows in file.blocks(size)]

    def check_fields(self, config: Config) -> None:
        """Refuse a run that needs a field which the episodes lack."""
        again = "store the episodes again with `marl-run collect` or marl.write_dataset"
        if config.own_reward and "own_reward" not in self.fields:
            raise InputError(
                f"own_reward: {self.name} holds only the team's rewards. Remove the key, or {again}."
            )
        known = [key.removeprefix(INFO) for key in self.fields if key.startswith(INFO)]
        for name in config.record_info:
            if name not in known:
                raise InputError(
                    f"record_info: {self.name} does not hold '{name}'.{nearest(name, known)} "
                    f"Remove the name, or {again}, with that `record_info`."
                )

    def check_actor_fields(self, needed: Layout) -> None:
        """Refuse a run whose actor keeps or records an array that the episodes lack."""
        for key, (shape, _) in needed.items():
            if key not in self.fields or self.fields[key][0] != shape:
                raise InputError(
                    f"{self.name} does not hold the actor's '{key.removeprefix(batches.EXTRA)}', of shape "
                    f"{list(shape)}. Give the folder of a run with this actor, or for a kept array the "
                    "episodes that `marl-run collect` stores from one."
                )

    def disk_bytes(self) -> int:
        """Compute how many bytes `copy` will write."""
        lengths = (file.lengths[rows] for file, rows in self._blocks)
        return int(sum(len(block) * (block.max() + 1) for block in lengths)) * self._step_bytes

    def masks(self, spec: TeamSpec) -> dict[str, str]:
        """Infer `TeamSpec.masks` from the episodes, under the names of the agents in `spec`."""
        found: dict[str, str] = {}
        for file, rows in self._blocks if self.spec.action_sizes else ():
            batch = file.read(rows)
            acting = batch["acting"][:, :-1] & batch["mask"][..., None]
            seen = {key: batch[key][:, :-1] for key in ("obs", "legal") if key in batch}
            found |= masks_shown(self.spec, seen | {"acting": acting})
            if len(found) == spec.n_agents:
                break
        return {
            new: found[old] for old, new in zip(self.spec.agents, spec.agents, strict=True) if old in found
        }

    def sample(self) -> Arrays:
        """Read the first few megabytes of episodes."""
        file, rows = self._blocks[0]
        return file.read(rows)

    def doubtful_length(self) -> int | None:
        """Return the greatest length, if all episodes of that length are `terminated` in PyMARL's layout.

        Many envs set that flag at their time limit, and such a file cannot show which is meant.
        """
        for file in self._files:
            if isinstance(file, PyMARLEpisodes) and file.terminated[file.lengths == file.lengths.max()].all():
                return int(file.lengths.max())
        return None

    def copy(self, folder: Path, config: Config, spec: TeamSpec) -> None:
        """Write shards, and last of all their manifest. Held-out episodes get a folder of their own."""
        entries: dict[Path, list[dict[str, Any]]] = {folder / HELD_OUT: [], folder: []}
        count = 0
        for file, rows in self._blocks:
            batch = {
                key: x for key, x in file.read(rows).items() if key in self.fields or key not in file.fields
            }
            lengths = batches.lengths(batch)
            if config.dataset_time_limit:
                cut = batch["terminated"] & (lengths == config.dataset_time_limit)[:, None]
                batch |= {"terminated": batch["terminated"] & ~cut, "truncated": batch["truncated"] | cut}
            if spec.n_controls:
                batch |= _as_the_env_ran(batch, spec)
            numbers = count + np.arange(len(lengths) + 1)
            is_held_out = np.diff(np.floor(numbers * (config.held_out or 0) + 1e-9)) > 0  # evenly spread
            count += len(lengths)
            for (place, own), chosen in zip(entries.items(), (is_held_out, ~is_held_out), strict=True):
                if chosen.any():
                    first = own[-1]["first_row"] + own[-1]["rows"] if own else 0
                    arrays = {key: array[chosen] for key, array in batch.items()}
                    own.append(shards.write_shard(place, first, arrays, spec, config.team_reward))
        for place, own in entries.items():
            if own:
                write_json(place / shards.MANIFEST, shards.manifest(own))


class Dataset(Sampled):
    """Samples the shards that `DatasetFiles.copy` left in `folder`. They hold no hidden states."""

    def __init__(self, settings: ReplayPlan, spec: TeamSpec, rng: np.random.Generator, folder: Path) -> None:
        super().__init__(settings, rng)
        manifest = read_json(folder / shards.MANIFEST, shards.FORMAT_VERSION)
        try:
            self._chunks = open_chunks(folder, manifest)
        except RunError as error:
            raise RunError(
                f"{error} Delete {folder / shards.MANIFEST} and resume, to copy the dataset again."
            ) from None
        self._slide(np.concatenate([batches.lengths(chunk.arrays) for chunk in self._chunks]))

    def rows(self) -> tuple[list[Chunk], int]:
        return self._chunks, 0

    def add(self, experience: Arrays) -> None:
        raise TypeError("A dataset is read-only.")

    def initial_contents(self) -> Iterator[Arrays]:
        """Yield each stored sequence once, in batches that do not depend on where shards end."""
        at_once = max(1, _BLOCK_BYTES // ((max(self._length_counts) + 1) * self._step_bytes))
        for start in range(0, len(self._lengths), at_once):
            lengths = self._lengths.values(np.arange(start, min(start + at_once, len(self._lengths))))
            yield gather(self._chunks, start + np.arange(len(lengths)), np.zeros_like(lengths), lengths)

    def save(self) -> dict[str, Any]:
        return super().save() | {"size": self._size()}

    def restore(self, state: dict[str, Any]) -> None:
        if state["size"] != self._size():
            raise RunError("The dataset is not the one that this run began with: its size has changed.")
        super().restore(state)

    def _size(self) -> list[int]:
        return [len(self._lengths), self._lengths.total()]


def _as_the_env_ran(batch: Arrays, spec: TeamSpec) -> Arrays:
    """Clip the controls of a batch to their bounds."""
    least, greatest = Codec(spec).control_limits()
    acted = batch["acting"][:, :-1, :, None]
    last = batch["last_controls"].copy()
    last[:, 1:] = np.where(acted, last[:, 1:].clip(least, greatest), last[:, 1:])
    controls = np.where(acted, batch["controls"].clip(least, greatest), batch["controls"])
    return {"controls": controls, "last_controls": last}


def _check_names(file: StoredEpisodes, files: list[StoredEpisodes]) -> None:
    """Refuse a file that names its readings otherwise than the first file that names them."""
    if own := _reading_names(file.spec):
        first = next(other for other in files if _reading_names(other.spec))
        for name, usual in zip(own, _reading_names(first.spec), strict=False):
            if name != usual:
                raise InputError(
                    f"{file.path} has the reading '{name}' where {first.path} has '{usual}'. "
                    "Import the logs as one table, or each with the same --env."
                )


def _reading_names(spec: TeamSpec) -> list[str]:
    if not spec.native:
        return []
    return [
        name
        for _, leaf in leaves(spec.native["agents"][0]["observation"])
        for name in leaf.get("names") or ()
    ]


def _files_at(path: Path) -> list[StoredEpisodes]:
    refuse_other_formats(path)
    if not path.exists():
        raise InputError(f"The dataset {path} does not exist. Give an HDF5 file or a run folder.")
    files = _replay_files(path) if path.is_dir() else [_survey(path)]
    if not any(file.lengths.any() for file in files):
        raise InputError(f"The dataset {path} holds no steps. Give one that has episodes.")
    return files


def _survey(path: Path) -> StoredEpisodes:
    with opened(path) as file:
        own = str(file.attrs.get("format")) == shards.FORMAT or "spec" in file.attrs or "mask" in list(file)
        return (StoredEpisodes if own else PyMARLEpisodes)(path, file)


def _replay_files(run: Path) -> list[StoredEpisodes]:
    folder = run if (run / shards.MANIFEST).exists() else run / "replay"
    if not (folder / shards.MANIFEST).exists():
        raise InputError(
            f"The dataset {run} is a folder with no replay in it. Give a run of an algorithm with replay, "
            f"or store its episodes with `marl-run collect {shlex.quote(str(run))}`."
        )
    manifest = read_json(folder / shards.MANIFEST, shards.FORMAT_VERSION)
    files = []
    try:
        for entry in manifest["shards"]:
            files.append(_survey(shards.verified(folder, entry)))
            files[-1].lengths[: max(manifest["first_row"] - entry["first_row"], 0)] = 0  # already evicted
    except RunError as error:
        raise InputError(f"{error} If {run} is still training, wait for it or stop it.") from None
    except (KeyError, TypeError):
        raise InputError(f"{folder / shards.MANIFEST} is damaged. Restore it from a copy.") from None
    return files
