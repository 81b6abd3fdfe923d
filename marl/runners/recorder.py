"""Assemble the steps of many envs into the sequences of a batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl import batch as batches
from marl_envs.spec import Arrays, as_slice


class Recorder:
    """Keeps one open sequence for each env. One closes when its episode ends, it is full, or on `cut`."""

    def __init__(self, num_envs: int, max_steps: int) -> None:
        self._num_envs = num_envs
        self._max_steps = max_steps
        self._open: Arrays = {}
        self._filled = np.zeros(num_envs, np.int64)
        self._start_steps = np.zeros(num_envs, np.int32)  # of each open sequence, within its episode
        self._closed: list[Arrays] = []

    def begin(self, envs: np.ndarray, observation: Arrays, carried: Arrays) -> None:
        """Start new episodes at `observation [R, ...]`. The agent then carries `carried [E, ...]`."""
        self._start_steps[envs] = 0
        self._reopen(envs, observation, carried)

    def _reopen(self, envs: np.ndarray, observation: Arrays, carried: Arrays) -> None:
        self._filled[envs] = 0
        self._write(envs, 0, observation | _history(envs, carried))
        if "memory" in carried:
            self._open.setdefault("memory", np.zeros_like(carried["memory"]))[envs] = carried["memory"][envs]

    def amend(self, envs: np.ndarray, observation: Arrays, carried: Arrays) -> None:
        """Make `observation` the latest one of `envs`, which opens those that have no step yet."""
        self._write(envs, self._filled[envs], observation)
        fresh = self._filled[envs] == 0
        if fresh.any():
            self._reopen(envs[fresh], {key: array[fresh] for key, array in observation.items()}, carried)

    def add(self, envs: np.ndarray, done: Arrays, observation: Arrays, carried: Arrays) -> None:
        """Record a step: what was `done` and paid, and the `observation` that followed.

        Where that ends an episode, call `begin` with the next one's first observation.
        """
        filled = self._filled[envs]
        rows = as_slice(envs, self._num_envs)
        in_step = isinstance(rows, slice) and (filled == filled[0]).all()  # slices are quicker than indices
        places, times = (rows, filled[0]) if in_step else (envs, filled)
        self._write(places, times, done)
        self._write(places, times + 1, observation | _history(rows, carried))
        filled += 1
        self._filled[rows] = filled
        ended = done["terminated"] | done["truncated"]
        closing = ended | (filled == self._max_steps)
        if closing.any():
            self._close(envs[closing], carried)
            self._start_steps[envs[ended]] = 0

    def cut(self, carried: Arrays, envs: np.ndarray | None = None) -> None:
        """Close the sequences of all envs, or of these, that have a step. Their episodes go on."""
        started = np.flatnonzero(self._filled) if envs is None else envs[self._filled[envs] > 0]
        if len(started):
            self._close(started, carried)

    def take(self) -> Arrays | None:
        """Take the sequences that closed since the last call, as one batch, or None."""
        closed = self._closed
        self._closed = []
        return batches.join(closed) if closed else None

    def state(self) -> dict[str, Any]:
        return {
            "open": self._copies(np.arange(self._num_envs)),
            "filled": self._filled,
            "closed": self._closed,
        }

    def restore(self, state: dict[str, Any]) -> None:
        stored = {key: array for key, array in state["open"].items() if key not in ("mask", "start_step")}
        self._start_steps = state["open"]["start_step"].copy()
        self._open = batches.blank(stored, self._num_envs, self._max_steps)
        batches.paste(self._open, 0, stored)
        self._filled = state["filled"].copy()
        self._closed = list(state["closed"])

    def _write(self, envs: np.ndarray | slice, times: np.ndarray | int, values: Arrays) -> None:
        for key, value in values.items():
            if key not in self._open:
                steps = self._max_steps + batches.is_observed(key)
                self._open[key] = np.zeros((self._num_envs, steps, *value.shape[1:]), value.dtype)
            self._open[key][envs, times] = value

    def _copies(self, envs: np.ndarray) -> Arrays:
        """Copy the open sequences of `envs`, padded with zeros."""
        filled = self._filled[envs]
        longest = filled.max()
        batch = {key: array[envs] for key, array in batches.trim(self._open, longest).items()}
        mask = np.arange(longest) < filled[:, None]
        if not mask.all():
            for key, array in batch.items():
                if key not in batches.PER_SEQUENCE:
                    array[:, int(batches.is_observed(key)) :][~mask] = 0
        return batch | {"mask": mask, "start_step": self._start_steps[envs]}

    def _close(self, envs: np.ndarray, carried: Arrays) -> None:
        self._closed.append(self._copies(envs))
        filled = self._filled[envs]
        self._start_steps[envs] += filled
        latest = {key: array[envs, filled] for key, array in self._open.items() if batches.is_observed(key)}
        self._reopen(envs, latest, carried)


def _history(envs: np.ndarray | slice, carried: Arrays) -> Arrays:
    return {key: array[envs] for key, array in carried.items() if batches.is_observed(key)}
