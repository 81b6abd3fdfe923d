"""One immutable HDF5 file of padded episodes, read through a memory map."""

from __future__ import annotations

import hashlib
import io
import json
import mmap
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from marl.errors import RunError
from marl.files import atomic, check_format
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

FORMAT = "marl-run episodes"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
_SHARD_BYTES = 8_000_000
_MOST_OPEN_FILES = 8192
_DESCRIPTION = (
    "Each row is an episode, or a piece of one, padded to T steps; `mask` is true for its real steps. "
    "obs*, state*, legal, alive, acting and last_* are [rows, T + 1, ...] and end with the final "
    "observation. actions, controls, reward, terminated and truncated are [rows, T, ...]. `reward` is the "
    "team's, unscaled. Any own_reward, own_truncated and info/NAME are [rows, T, agents]. "
    "A row that ends with neither flag goes on in a later row. `memory` is the "
    "recurrent state at a row's start. The attribute `spec` describes the team, as JSON."
)


def describe(file: h5py.File, spec: TeamSpec, team_reward: str) -> None:
    """Write the attributes by which a file of episodes explains itself."""
    file.attrs.update(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        description=_DESCRIPTION,
        spec=json.dumps(replace(spec, masks={}, fits_spaces=None).to_json()),
        team_reward=team_reward,
    )


def shard_bytes(total: int) -> int:
    """Choose the shard size for `total` bytes of rows: small, so that a checkpoint has little to write.

    It grows only where the process could not keep that many files open, with a margin for padding.
    """
    return max(_SHARD_BYTES, 4 * total // allow_open_files(4 * total // _SHARD_BYTES))


def manifest(entries: list[Any], first_row: int = 0, last_is_open: bool = False) -> dict[str, Any]:
    """Build the manifest, which lists a folder's shards. Rows before `first_row` have been evicted."""
    return {
        "format_version": FORMAT_VERSION,
        "first_row": first_row,
        "last_is_open": last_is_open,
        "shards": entries,
    }


def write_shard(folder: Path, first: int, arrays: Arrays, spec: TeamSpec, team_reward: str) -> dict[str, Any]:
    """Write the rows numbered from `first` as contiguous datasets, and return their entry for the manifest.

    The file is made in memory first: HDF5 does not recover cleanly from a failed write.
    """
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        describe(file, spec, team_reward)
        for key, array in arrays.items():
            file.create_dataset(key, data=array, track_times=False)
    rows = len(arrays["mask"])
    name = f"rows-{first:09d}-{first + rows:09d}.h5"
    with atomic(folder / name) as temporary:
        temporary.write_bytes(image.getbuffer())
    checksum = hashlib.sha256(image.getbuffer()).hexdigest()
    return {"file": name, "first_row": first, "rows": rows, "sha256": checksum}


def verified(folder: Path, entry: dict[str, Any]) -> Path:
    """Verify the checksum of a manifest entry's file, and return its path."""
    path = folder / Path(entry["file"]).name
    try:
        with path.open("rb") as file:
            intact = hashlib.file_digest(file, "sha256").hexdigest() == entry["sha256"]
    except OSError as error:
        raise RunError(f"The replay shard {path} cannot be read: {error.strerror}.") from None
    if not intact:
        raise RunError(f"The replay shard {path} is damaged: its checksum does not match.")
    return path


def field_names(file: h5py.File) -> list[str]:
    """List the arrays in a file. A slash in a name, as in `info/cost`, is a group in HDF5."""
    paths: list[str] = []
    file.visit_links(paths.append)
    groups = {path.rpartition("/")[0] for path in paths}
    return [path for path in paths if path not in groups]


def map_shard(path: Path) -> Arrays:
    """Memory-map the file once, and return its datasets as read-only arrays."""
    places: dict[str, tuple[Any, ...]] = {}
    with h5py.File(path, "r", locking=False) as file:
        check_format(path, int(file.attrs["format_version"]), FORMAT_VERSION)
        for key in field_names(file):
            dataset = file[key]
            places[key] = (dataset.shape, dataset.dtype, dataset.id.get_offset())
    with path.open("rb") as raw:
        memory = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)
    return {key: np.ndarray(shape, dtype, memory, offset) for key, (shape, dtype, offset) in places.items()}


def allow_open_files(wanted: int) -> int:
    """Raise the limit on open files if `wanted` maps come near it, and return the most that it can be."""
    if sys.platform == "win32":
        return _MOST_OPEN_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    if 0 <= soft < min(2 * wanted, most):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    return most
