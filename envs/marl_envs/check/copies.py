"""Checks that two copies of an env in one process are independent, before a run relies on many."""

from __future__ import annotations

import contextlib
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
_STEPS_WITHOUT_CHANGE = 200
_SEEDS = 6  # among which two are sought whose first steps do not fail
_CONFIRMATIONS = 8  # so that an env that does not repeat is not taken for a disturbed one by chance


def try_copies(config: EnvConfig) -> Verdict:
    """Test whether two copies of the env are independent in one process, with a few random steps.

    An "unrepeatable" env can hide a disturbance, so it needs isolating as a "disturbed" one does. "unknown"
    is for an env that keeps failing on its own, launches StarCraft, or is batched and so keeps its copies
    apart itself. A factory that returns one object again and again raises `InputError`.
    """
    builder = Builder(replace(config.each_task()[0], replace_failed=False))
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
        if any(adapter.needs_own_process for adapter in getattr(pair, "adapters", ())):
            return "disturbed"
        return "unknown" if pair.spec.native.get("starcraft") else _compare(pair)


def checksum(observation: Arrays, *others: np.ndarray) -> int:
    """Compute a CRC of a step's arrays, for comparing two steps."""
    return zlib.crc32(b"".join(array.tobytes() for array in (*observation.values(), *others)))


def _compare(pair: BatchedEnv) -> Verdict:
    working = (seed for seed in range(_SEEDS) if _play(pair, seed) is not None)
    seed = next(working, None)
    other = next(working, None)
    if seed is None or other is None:
        return "unknown"
    alone = _play(pair, seed)
    _play(pair, other)
    if _play(pair, seed) != alone:
        return "unrepeatable"
    together = _play(pair, seed, other)
    if together == alone:
        return "apart"
    if together is None:  # the other copy may have left the world unusable for this one
        return "disturbed" if all(_play(pair, seed, other) is None for _ in range(2)) else "unrepeatable"
    for _ in range(_CONFIRMATIONS):
        if (_play(pair, seed), _play(pair, seed, other)) != (alone, together):
            return "unrepeatable"
    return "disturbed"


def _play(pair: BatchedEnv, seed: int, other_seed: int | None = None) -> list[int] | None:
    """Play the first copy's first steps, and return their checksums, or None after an error.

    With `other_seed`, the second copy takes a step before each of them.
    While the observation stays the same, a shared world would not show, so the episode is played on.
    """
    other: Iterator[object] = iter(()) if other_seed is None else random_episode(pair, 1, other_seed)
    checksums: list[int] = []
    sights = set()
    try:
        for step in random_episode(pair, 0, seed, before_step=lambda: next(other, None)):
            checksums.append(checksum(step.observation, step.rewards, step.terminated, step.truncated))
            sights.add(checksum(step.observation))
            if len(checksums) >= (_STEPS if len(sights) > 1 else _STEPS_WITHOUT_CHANGE):
                break
    except EnvError:
        return None
    return checksums
