"""Checks an env's raw observations and state against its spaces, for `check_env`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from marl_envs.adapters import Adapter, Outcome
from marl_envs.codec.actions import mask_in
from marl_envs.codec.spaces import Path, dotted, kind_of

_TOLERANCE = 1e-5


class Inspector(Adapter):
    """Wraps an adapter, and records values outside their spaces and where action masks come from.

    Attributes:
        outside: For each owner and field with a value outside its space, the first such finding.
        mask_sources: Where masks were seen: "observation", "info" or both.
    """

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner.env)
        self.inner = inner
        self.outside: dict[tuple[str, str], str] = {}
        self.mask_sources: set[str] = set()
        self._step = 0

    def reset(self, seed: int) -> Outcome:
        """Start an episode from `seed`, and inspect its first observations."""
        self._step = 0
        return self._inspect(self.inner.reset(seed))

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Step the env, and inspect the observations."""
        self._step += 1
        return self._inspect(self.inner.step(actions))

    def state(self) -> Any:
        """Return the env's state, after checking it against the env's `state_space` if there is one."""
        state = self.inner.state()
        self._compare("the state", "state", getattr(self.env, "state_space", None), state)
        return state

    def _inspect(self, outcome: Outcome) -> Outcome:
        for agent, value in outcome.observations.items():
            if not outcome.ended:  # a last observation often lies just past the bound that ended the episode
                self._compare(f"agent '{agent}'", "obs", self.inner.observation_spaces[agent], value)
            for source, holder in (("observation", value), ("info", outcome.infos.get(agent))):
                if mask_in(holder) is not None:
                    self.mask_sources.add(source)
                    break
        return outcome

    def _compare(self, owner: str, bare: str, space: Any, value: Any) -> None:
        try:
            for path, finding in _outside(space, value, ()):
                self.outside.setdefault((owner, dotted(path, bare)), f"{finding} at step {self._step}")
        except (ValueError, TypeError, LookupError):
            return  # the wrong structure, which the codec reports next


def _outside(space: Any, value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    """Yield the path and a message for each field of `value` that is out of bounds.

    The codec checks shapes and discrete values.
    """
    kind = kind_of(space)
    if kind in ("Dict", "Tuple"):
        for key, child in space.spaces.items() if kind == "Dict" else enumerate(space.spaces):
            yield from _outside(child, value[key], (*path, key))
    elif kind in ("Box", "MultiBinary"):
        array = np.reshape(value, space.shape)
        bounds = (space.low, space.high) if kind == "Box" else (0, 1)
        low, high = (np.broadcast_to(bound, array.shape) for bound in bounds)
        wrong = (array < low) | (array > high)
        if wrong.any():
            wrong &= ~np.isclose(array, np.clip(array, low, high), _TOLERANCE, _TOLERANCE)
            for at in map(tuple, np.argwhere(wrong)[:1]):
                yield path, f"{array[at]:g} is not between {low[at]:g} and {high[at]:g}"
