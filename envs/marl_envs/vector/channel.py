"""Communication between the trainer and its env workers: pipes for messages, shared memory for arrays."""

from __future__ import annotations

import math
import mmap
import os
import pickle
import sys
import tempfile
import uuid
from typing import IO, Any

import numpy as np

from marl_envs.spec import Arrays, Layout, TeamSpec

_ALIGNMENT = 64


def send(pipe: IO[bytes], message: Any) -> None:
    """Write `message` to `pipe` at once."""
    pipe.write(pickle.dumps(message))
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """Read the next message. Raise EOFError once the other process is gone."""
    try:
        return pickle.load(pipe)
    except pickle.UnpicklingError:
        raise EOFError from None


def shared_layout(spec: TeamSpec) -> Layout:
    """Return the layout, for one env, of all arrays that pass through shared memory."""
    flag: np.dtype[Any] = np.dtype(bool)
    return {
        **spec.observation_layout(),
        **spec.action_layout(),
        "rewards": ((spec.n_agents,), np.dtype(np.float64)),
        "paid": ((spec.n_agents,), flag),
        "terminated": ((), flag),
        "truncated": ((), flag),
    }


def create_memory(layout: Layout, num_envs: int) -> int | str:
    """Create shared memory, and return its handle for `map_arrays`.

    The memory has no name on disk, so a kill leaves nothing behind.
    """
    if sys.platform == "win32":
        return f"marl-envs-{uuid.uuid4().hex}"
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("marl-envs")
    else:
        descriptor, path = tempfile.mkstemp()
        os.unlink(path)  # noqa: PTH108
    os.ftruncate(descriptor, _offsets(layout, num_envs)[-1])
    return descriptor


def map_arrays(handle: Any, layout: Layout, num_envs: int) -> Arrays:
    """Map arrays `[num_envs, ...]` onto shared memory, which lives as long as they do."""
    *offsets, size = _offsets(layout, num_envs)
    if sys.platform == "win32":
        memory = mmap.mmap(-1, size, tagname=handle)
    else:
        memory = mmap.mmap(handle, size)
    return {
        key: np.ndarray((num_envs, *shape), dtype, memory, offset)
        for (key, (shape, dtype)), offset in zip(layout.items(), offsets, strict=True)
    }


def _offsets(layout: Layout, num_envs: int) -> list[int]:
    offsets = [0]
    for shape, dtype in layout.values():
        size = num_envs * math.prod(shape) * dtype.itemsize
        offsets.append(offsets[-1] + math.ceil(size / _ALIGNMENT) * _ALIGNMENT)
    return offsets
