"""Numba helpers for the twins. Importing this loads Numba, so only the modules with their rules do."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def compiled(function: Function) -> Function:
    """Compile a function on its first call, keep the machine code on disk, and run it without the GIL.

    Numba renews the code only when the function's own file changes, although constants and functions from
    other files are compiled into it. So it is kept under a name that changes with any twin's source, and
    with any Python file in the function's own folder.
    """
    folder = Path(function.__code__.co_filename).parent
    function.__qualname__ += f"_{_fingerprint(folder)}"
    options = {"nogil": True, "error_model": "numpy"}  # NumPy's model does not test each divisor for zero
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the package's folder nor the user's cache folder can be written to
        return numba.njit(function, **options)


@functools.cache
def _fingerprint(folder: Path) -> str:
    sources = sorted({*Path(__file__).parent.rglob("*.py"), *folder.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


@compiled
def uniform(seeds: np.ndarray, count: int, starts: np.ndarray) -> np.ndarray:
    """Draw `[R, count]` in [0, 1) for `seeds [R]` and `starts [R]`, as `marl_envs.uniform` transposed."""
    draws = np.empty((len(seeds), count))
    for at in range(len(seeds)):
        stream = _mix(np.uint64(seeds[at]) + _STRIDE)
        for i in range(count):
            bits = _mix(stream + np.uint64(starts[at] + i + 1) * _STRIDE)
            draws[at, i] = (bits >> np.uint64(11)) * 2.0**-53
    return draws


@compiled
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
