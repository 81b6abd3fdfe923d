"""Write a compressed HDF5 file of episodes piece by piece, so that not even an episode need fit in RAM."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from marl import batch as batches
from marl.data.shards import describe
from marl.files import atomic
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

_CHUNK_BYTES = 500_000


class EpisodeFile:
    """The arrays of a replay shard, which grow along the time axis. What is never written is padding."""

    def __init__(
        self, file: h5py.File, spec: TeamSpec, record_info: Iterable[str], episodes: int, rows_at_once: int
    ) -> None:
        self.layout = batches.step_layout(spec) | batches.env_fields(spec, spec.n_agents > 1, record_info)
        self._arrays = {}
        for key, (shape, dtype) in self.layout.items():
            room = max(1, _CHUNK_BYTES // (math.prod(shape) * dtype.itemsize))
            steps = min(room, (spec.max_episode_steps or 63) + 1, 64)
            self._arrays[key] = file.create_dataset(
                key,
                (episodes, 0, *shape),
                dtype,
                maxshape=(episodes, None, *shape),
                chunks=(min(rows_at_once, room // steps), steps, *shape),
                compression="gzip",
                compression_opts=1,
                fletcher32=True,
                track_times=False,
            )

    def write(self, row: int, step: int, piece: Arrays) -> None:
        """Put arrays `[R, t, ...]` in place, from episode `row` and step `step` on."""
        for key, values in piece.items():
            array = self._arrays[key]
            stop = step + values.shape[1]
            if stop > array.shape[1]:
                array.resize(stop, axis=1)
            array[row : row + len(values), step:stop] = values


@contextmanager
def episode_file(
    path: Path, spec: TeamSpec, team_reward: str, record_info: Iterable[str], episodes: int, rows_at_once: int
) -> Iterator[EpisodeFile]:
    """Open a file of episodes for writing. It appears at `path` only once it is complete."""
    with atomic(path, new=True) as temporary:
        file = h5py.File(temporary, "w", locking=False, rdcc_nbytes=0)  # uncached: a full disk shows at once
        try:
            describe(file, spec, team_reward)
            yield EpisodeFile(file, spec, record_info, episodes, rows_at_once)
        except BaseException:
            with suppress(OSError, RuntimeError):
                file.close()
            raise
        try:
            file.close()
        except RuntimeError as error:
            raise OSError(str(error)) from None
