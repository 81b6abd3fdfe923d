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
from marl_envs.codec.translator import Codec
from marl_envs.compare import check_alike
from marl_envs.errors import nearest
from marl_envs.fields import INFO
from marl_envs.spec import Arrays

_BLOCK_BYTES = 8_000_000


class DatasetFiles:
    """What the key `dataset` names: one file in either layout, or a run folder's replay."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        refuse_other_formats(self.path)
        if not self.path.exists():
            raise InputError(f"The dataset {path} does not exist. Give an HDF5 file or a run folder.")
        self._files = _replay_files(self.path) if self.path.is_dir() else [_survey(self.path)]
        self.lengths = np.concatenate([np.zeros(0, int), *(file.lengths for file in self._files)])
        if not self.lengths.any():
            raise InputError(f"The dataset {path} holds no steps. Give one that has episodes.")
        self.spec = self._files[0].spec
        self.team_reward = self._files[0].team_reward
        for file in self._files[1:]:
            check_alike(self.spec, file.spec, str(file.path), with_state=True, owner="dataset")
        self.fields = self._files[0].fields
        self._step_bytes = batches.step_bytes(self.spec, self.fields)
        # Twice replay's size, so that each of replay's shards stays one.
        size = 2 * shards.shard_bytes(int(self.lengths.sum()) * self._step_bytes)
        self._blocks = [(file, rows) for file in self._files for rows in file.blocks(size)]

    def check_fields(self, config: Config) -> None:
        """Refuse a run that needs a field which the episodes lack."""
        again = "store the episodes again with `marl-run collect` or marl.write_dataset"
        if config.own_reward and "own_reward" not in self.fields:
            raise InputError(
                f"own_reward: {self.path} holds only the team's rewards. Remove the key, or {again}."
            )
        known = [key.removeprefix(INFO) for key in self.fields if key.startswith(INFO)]
        for name in config.record_info:
            if name not in known:
                raise InputError(
                    f"record_info: {self.path} does not hold '{name}'.{nearest(name, known)} "
                    f"Remove the name, or {again}, with that `record_info`."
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
            found |= masks_shown(self.spec, {"legal": batch["legal"][:, :-1], "acting": acting})
            if len(found) == spec.n_agents:
                break
        return {
            new: found[old] for old, new in zip(self.spec.agents, spec.agents, strict=True) if old in found
        }

    def doubtful_length(self) -> int | None:
        """Return the greatest length, if all episodes of that length are `terminated` in PyMARL's layout.

        Many envs set that flag at their time limit, and such a file cannot show which is meant.
        """
        file = self._files[0]
        if isinstance(file, PyMARLEpisodes) and file.terminated[file.lengths == file.lengths.max()].all():
            return int(file.lengths.max())
        return None

    def copy(self, folder: Path, config: Config, spec: TeamSpec) -> None:
        """Write shards, and last of all their manifest."""
        entries: list[dict[str, Any]] = []
        first = 0
        for file, rows in self._blocks:
            batch = file.read(rows)
            lengths = batches.lengths(batch)
            if config.dataset_time_limit:
                cut = batch["terminated"] & (lengths == config.dataset_time_limit)[:, None]
                batch |= {"terminated": batch["terminated"] & ~cut, "truncated": batch["truncated"] | cut}
            if spec.n_controls:
                batch |= _as_the_env_ran(batch, spec)
            entries.append(shards.write_shard(folder, first, batch, spec, config.team_reward))
            first += len(lengths)
        write_json(folder / shards.MANIFEST, shards.manifest(entries))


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
