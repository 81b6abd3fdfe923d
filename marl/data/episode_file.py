"""Write a compressed HDF5 file of episodes piece by piece, so that not even an episode need fit in RAM."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np

from marl import batch as batches
from marl.data.shards import describe
from marl.files import atomic
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, Layout

DURATION = "dt"  # the name in `info` under which an import keeps the lengths of irregular steps
_CHUNK_BYTES = 500_000


class EpisodeFile:
    """The arrays of a replay shard, which grow along the time axis. What is never written is padding."""

    def __init__(
        self,
        file: h5py.File,
        spec: TeamSpec,
        record_info: Iterable[str],
        episodes: int,
        rows_at_once: int,
        extras: Layout,
    ) -> None:
        self.layout = batches.step_layout(spec) | batches.env_fields(spec, spec.n_agents > 1, record_info)
        self.layout |= extras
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


def finished(arrays: Arrays, terminated: bool, spec: TeamSpec, layout: Layout) -> Arrays:
    """Fill in the history and the flags of one episode's `arrays [T + 1, ...]`, and cut them to length."""
    length = len(arrays["mask"]) - 1
    for key in spec.action_layout():
        idle = -1 if key == "actions" else 0
        arrays[f"last_{key}"][:] = idle
        arrays[f"last_{key}"][1:] = np.where(arrays["acting"][:-1, :, None], arrays[key][:-1], idle)
    arrays["last_reward"][1:] = arrays["reward"][:-1]
    arrays["mask"][:] = True
    arrays["terminated" if terminated else "truncated"][length - 1] = True
    return {key: arrays[key][: length + batches.is_observed(key)] for key in layout}


@contextmanager
def episode_file(
    path: Path,
    spec: TeamSpec,
    team_reward: str,
    record_info: Iterable[str],
    episodes: int,
    rows_at_once: int,
    extras: Layout | None = None,
) -> Iterator[EpisodeFile]:
    """Open a file of episodes for writing, with an actor's `extras`. It appears at `path` once complete."""
    with atomic(path, new=True) as temporary:
        file = h5py.File(temporary, "w", locking=False, rdcc_nbytes=0)  # uncached: a full disk shows at once
        try:
            describe(file, spec, team_reward)
            yield EpisodeFile(file, spec, record_info, episodes, rows_at_once, extras or {})
        except BaseException:
            with suppress(OSError, RuntimeError):
                file.close()
            raise
        try:
            file.close()
        except RuntimeError as error:
            raise OSError(str(error)) from None
