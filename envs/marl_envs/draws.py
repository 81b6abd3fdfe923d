"""Random numbers as a hash of a seed and a counter, so that no env's draws depend on another's."""

from __future__ import annotations

import numpy as np

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def uniform(seeds: np.ndarray, count: int, start: int | np.ndarray = 0) -> np.ndarray:
    """Draw `[count, R]` in [0, 1): numbers `start` to `start + count - 1` of each seed's stream.

    `seeds` is `[R]`, and `start` a number or `[R]`. A stream is SplitMix64 from the hashed seed.
    """
    counters = (np.arange(1, count + 1)[:, None] + start).astype(np.uint64)
    bits = _mix(_mix(seeds.astype(np.uint64) + _STRIDE) + counters * _STRIDE)
    return (bits >> 11) * 2.0**-53


def integers(draws: np.ndarray, low: int | np.ndarray, high: int | np.ndarray) -> np.ndarray:
    """Turn uniform `draws` into integers from `low` to `high`, both included."""
    return low + (draws * (high - low + 1)).astype(np.int64)


def choose(draws: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Pick the index of a true entry of `allowed [K, ...]` by uniform `draws [...]`, or K if none is."""
    counts = allowed.cumsum(axis=0, dtype=np.int32)
    return (counts <= (draws * counts[-1]).astype(np.int32)).sum(axis=0)


def distinct(draws: np.ndarray, size: int) -> np.ndarray:
    """Turn uniform `draws [K, R]` into K distinct integers below `size` in each column."""
    picks = (draws * (size - np.arange(len(draws)))[:, None]).astype(np.int64)
    for i in reversed(range(len(picks) - 1)):  # each pick counts only the numbers that earlier ones left
        picks[i + 1 :] += picks[i + 1 :] >= picks[i]
    return picks


def _mix(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
