"""The range of each reading in training, against which a served policy checks its observations."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl_envs import Part, TeamSpec
from marl_envs.parts import OTHER, graphs_of, segments
from marl_envs.spec import Arrays

# For each group of agents: their names as "agents", and as "fields" the `low` and `high` of each observation
# field's columns. A list of entities has the columns of one entity.
Ranges = list[dict[str, Any]]

_NUMBERS_AT_ONCE = 2**17  # which stay in the cache


class RangeWatch:
    """Keeps the lowest and the highest value `[N, D]` that each agent has observed."""

    def __init__(self, spec: TeamSpec) -> None:
        self._spec = spec
        self._low = np.full((spec.n_agents, spec.obs_size), np.inf, np.float32)
        self._high = -self._low

    def add(self, batch: Arrays) -> None:
        """Widen the ranges by a batch's real steps."""
        if "obs" not in batch:
            return
        sequences, steps = np.nonzero(batch["mask"])
        chunk = max(1, _NUMBERS_AT_ONCE // self._low.size)
        for start in range(0, len(steps), chunk):
            places = sequences[start : start + chunk], steps[start : start + chunk]
            self._add_steps(*(batch[key][places] for key in ("obs", "alive", "acting")))

    def _add_steps(self, obs: np.ndarray, alive: np.ndarray, acting: np.ndarray) -> None:
        """Widen the ranges by `obs [R, N, D]`, which is overwritten."""
        blind = ~acting
        waiting = alive & blind  # some of those look on, and the others get zeros
        blind[waiting] = ~obs[waiting].any(axis=-1)
        obs[blind] = np.nan  # which fmin and fmax pass over
        np.fmin(self._low, np.fmin.reduce(obs), out=self._low)
        np.fmax(self._high, np.fmax.reduce(obs), out=self._high)

    def ranges(self) -> Ranges:
        """Pool the ranges over the agents of each group, and over the entities of each list."""
        spec = self._spec
        ranges: Ranges = []
        for group in range(max(spec.groups) + 1):
            members = np.flatnonzero(np.equal(spec.groups, group))
            fields = {}
            for name, part in (observation_fields(spec, members[0]) if len(members) else {}).items():
                width = part.shape[1] if len(part.shape) == 2 else part.stop - part.start
                low = self._low[members, part.start : part.stop].reshape(-1, width).min(axis=0)
                high = self._high[members, part.start : part.stop].reshape(-1, width).max(axis=0)
                if (low <= high).all():  # or else these agents have not acted yet
                    fields[name] = {"low": _plain(low), "high": _plain(high)}
            ranges.append({"agents": [spec.agents[i] for i in members], "fields": fields})
        return ranges

    def state(self) -> Arrays:
        return {"low": self._low, "high": self._high}

    def restore(self, state: Arrays) -> None:
        self._low = state["low"].copy()
        self._high = state["high"].copy()


def column_ranges(ranges: Ranges, spec: TeamSpec) -> tuple[np.ndarray, np.ndarray]:
    """Lay `ranges` out as the lows and highs `[N, D]` of this team. An unknown one is infinite."""
    low = np.full((spec.n_agents, spec.obs_size), -np.inf)
    high = -low
    links = {graph.links.name for graph in graphs_of(spec).values()}  # which are indices, and no readings
    for agent, group in enumerate(spec.groups):
        known = ranges[group]["fields"] if group < len(ranges) else {}
        for name, part in observation_fields(spec, agent).items():
            if name not in known or name in links:
                continue
            least = known[name]["low"]
            most = known[name]["high"]
            if len(part.shape) == 2:  # zeros stand for an absent entity
                least = np.tile(np.minimum(least, 0), part.shape[0])
                most = np.tile(np.maximum(most, 0), part.shape[0])
            if len(least) == part.stop - part.start:
                low[agent, part.start : part.stop] = least
                high[agent, part.start : part.stop] = most
    return low, high


def observation_fields(spec: TeamSpec, agent: int) -> dict[str, Part]:
    """Find the fields of an agent's observation vector, by name."""
    if not spec.native:
        parts = enumerate(segments(spec))
        return {f"{OTHER}{i}" if part.name == OTHER else part.name: part for i, part in parts}
    own = (part for part in spec.parts if part.agent == agent and part.array == "obs")
    return {part.name: part for part in own if part.stop > part.start}


def _plain(values: np.ndarray) -> list[float]:
    """Convert float32 values to the shortest numbers that stand for them."""
    return [float(text) for text in values.astype(str)]
