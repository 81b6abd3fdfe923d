"""Tries two copies of an env side by side, before a run relies on many."""

from __future__ import annotations

import contextlib
import itertools
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from marl_envs.batched import BatchedEnv
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, InputError
from marl_envs.spec import Arrays
from marl_envs.vector.build import Builder, SharedInstanceError
from marl_envs.vector.trial import random_episode

Verdict = Literal["apart", "disturbed", "unrepeatable", "unknown"]

DISTURBED = "Two copies of the env disturb each other in one process, as those of SUMO do."
UNREPEATABLE = "Seeding does not repeat: one seed and the same actions give different episodes."

_STEPS = 4
_CONFIRMATIONS = 8  # so that an env that does not repeat is not taken for a disturbed one by chance


def try_copies(config: EnvConfig) -> Verdict:
    """Whether two copies of the env keep apart in one process, from their first few random steps.

    "unknown" is for an env that fails on its own, launches StarCraft, or is batched and so keeps its copies
    apart itself. A factory that returns one object again and again raises `InputError`.
    """
    builder = Builder(replace(config, opponents=None, replace_failed=False))
    if builder.batched:
        return "unknown"
    try:
        pair = builder.build(2)
    except SharedInstanceError:
        raise
    except (EnvError, InputError):
        if builder.spec is None:  # it was the first copy that failed
            raise
        return "disturbed"
    with contextlib.closing(pair):
        return "unknown" if pair.spec.native.get("starcraft") else _compare(pair)


def checksum(observation: Arrays, *others: np.ndarray) -> int:
    """A number that tells whether two steps gave the same arrays."""
    return zlib.crc32(b"".join(array.tobytes() for array in (*observation.values(), *others)))


def _compare(pair: BatchedEnv) -> Verdict:
    alone = _play(pair, with_other=False)
    if alone is None or _play(pair, with_other=False, seed=1) is None:
        return "unknown"
    again = _play(pair, with_other=False)
    if again != alone:
        return "unknown" if again is None else "unrepeatable"
    together = _play(pair, with_other=True)
    if together == alone:
        return "apart"
    if together is None:  # the other copy may have left the world unusable for this one
        return "disturbed" if all(_play(pair, with_other=True) is None for _ in range(2)) else "unknown"
    for _ in range(_CONFIRMATIONS):
        if (_play(pair, with_other=False), _play(pair, with_other=True)) != (alone, together):
            return "unrepeatable"
    return "disturbed"


def _play(pair: BatchedEnv, with_other: bool, seed: int = 0) -> list[int] | None:
    """Checksums of the first copy's first steps, or None after an error. The second copy may cut in."""
    other: Iterator[object] = random_episode(pair, 1, 1) if with_other else iter(())
    try:
        steps = random_episode(pair, 0, seed, before_step=lambda: next(other, None))
        return [checksum(s.observation, s.rewards, s.truncated) for s in itertools.islice(steps, _STEPS)]
    except EnvError:
        return None
