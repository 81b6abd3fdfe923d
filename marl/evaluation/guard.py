"""Find the agents whose readings a served policy must not act on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.config.metric import number_text
from marl.data.ranges import Ranges, column_ranges
from marl.errors import EnvError, InputError
from marl_envs.codec.batch import is_waiting
from marl_envs.codec.columns import column_names
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.errors import nearest

Accepted = Mapping[str, tuple[float, float] | None]  # by a reading's name; None accepts any finite number

_LARGEST = float(np.finfo(np.float32).max)
NO_DATA = -9999  # what loggers and gateways commonly send in place of a reading


class Guard:
    """Checks a team's readings against the ranges that training saw.

    A reading is far outside its range if it is further from it than the range is wide. One that never varied
    may move by its own size, and by at least 1.

    Args:
        accepted: A user's own lowest and highest values for some readings.

    Attributes:
        last_good: `[N, D]`, each reading's latest value that passed, and before that the middle of its range.
    """

    def __init__(self, codec: Codec, ranges: Ranges, accepted: Accepted | None = None) -> None:
        self._codec = codec
        self._low, self._high = column_ranges(ranges, codec.spec)
        width = self._high - self._low
        margin = np.where(width > 0, width, np.maximum(np.abs(self._low), 1))
        self._least = np.maximum(self._low - margin, -_LARGEST)
        self._most = np.minimum(self._high + margin, _LARGEST)
        self._no_data = np.where(self._low == NO_DATA, np.nan, NO_DATA)  # the env itself may send it
        self.last_good = np.nan_to_num(self._low, neginf=0) / 2 + np.nan_to_num(self._high, posinf=0) / 2
        self._accepted = accepted or {}
        if self._accepted:
            self._accept()
        native = codec.spec.native
        self._zeros_are_dead = native.get("dead_action") is not None or native.get("form") == "smac"

    def faults(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> dict[Any, str]:
        """Say what is wrong with each agent whose observation is missing, not finite or far out of range."""
        faults = {}
        readings = np.zeros(self._low.shape)
        is_read = np.zeros(len(readings), bool)
        for agent, key in enumerate(self._codec.keys):
            if key not in observations:
                continue
            if observations[key] is None:
                faults[key] = "the observation is missing"
                continue
            try:
                self._codec.read(agent, observations[key], readings[agent])
                # The ranges leave out the zeros that an agent sees while it is dead or waits.
                may_be_blank = self._zeros_are_dead or is_waiting(infos.get(key))
                is_read[agent] = not may_be_blank or readings[agent].any()
            except EnvError as error:
                faults[key] = _cause(error)
        is_fine = (readings >= self._least) & (readings <= self._most) & (readings != self._no_data)
        np.copyto(self.last_good, readings, where=is_fine & is_read[:, None])
        for agent in np.flatnonzero(is_read & ~is_fine.all(axis=1)).tolist():
            columns = np.flatnonzero(~is_fine[agent]).tolist()
            faults[self._codec.keys[agent]] = self._text(agent, columns, readings[agent])
        return faults

    def misfits(self, observations: Mapping[Any, Any]) -> dict[Any, str]:
        """Say what is wrong with each agent whose observation breaks its space. This is the slower check."""
        faults = {}
        for agent, key in enumerate(self._codec.keys):
            try:
                if key in observations:
                    self._codec.check_observation(agent, observations[key])
            except Misfit as error:
                faults[key] = _cause(error)
        return faults

    def _accept(self) -> None:
        """Put the user's own bounds in place of those from training."""
        spec = self._codec.spec
        names = [column_names(spec, agent, "obs") for agent in range(spec.n_agents)]
        known = {name for own in names for name in own.values()}
        for name, ends in self._accepted.items():
            if name not in known:
                raise InputError(f"ranges: there is no reading '{name}'.{nearest(str(name), known)}")
            try:
                low, high = map(float, (-_LARGEST, _LARGEST) if ends is None else ends)
            except (TypeError, ValueError):
                low = high = np.nan
            if not low <= high:
                raise InputError(
                    f"ranges: '{name}' is {ends!r:.60}. Give (lowest, highest), or None for any."
                )
            for agent, own in enumerate(names):
                columns = [column for column in own if own[column] == name]
                self._least[agent, columns] = max(low, -_LARGEST)
                self._most[agent, columns] = min(high, _LARGEST)

    def _text(self, agent: int, columns: list[int], readings: np.ndarray) -> str:
        """Describe the first of an agent's bad readings, as in `level is -9999; training saw 0 to 40`."""
        column = columns[0]
        name = column_names(self._codec.spec, agent, "obs").get(column, f"obs[{column}]")
        text = f"{name} is {readings[column]:.6g}".replace(" is nan", " is NaN")
        if (ends := self._accepted.get(name)) is not None and readings[column] != NO_DATA:
            text += f"; {ends[0]:g} to {ends[1]:g} is accepted"
        elif np.isfinite(self._low[agent, column]):
            low, high = (number_text(end[agent, column]) for end in (self._low, self._high))
            text += f"; training saw {low} to {high}"
        return text + (f" (and {len(columns) - 1} more)" if len(columns) > 1 else "")


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0].rpartition("does not fit its space: ")[2].removesuffix(".")
