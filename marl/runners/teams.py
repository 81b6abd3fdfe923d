"""Several sides that learn in one run. Each collects in envs of its own, against the others' networks."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, cast

from marl.networks.weights import Variables
from marl.runners.learning import Learning
from marl.runners.local import LocalRunner
from marl_envs.spec import Arrays


class TeamsRunner:
    """A `Runner` whose `sides`, by name, take a round in turn. Its plain metrics are the first side's."""

    def __init__(self, sides: Mapping[str, LocalRunner], steps: int) -> None:
        self.sides = sides
        self._steps = steps
        self._first, *self._others = sides.values()
        self.learning = cast(Learning, _AllLearning([side.learning for side in sides.values()]))
        self.step = 0
        self.latest: Arrays | None = None

    def advance(self) -> None:
        """Run a round of each side or, after the last one, some of the updates that are still owed."""
        for side in self.sides.values():
            if self.step == self._steps and side.learning.owed(self.step):
                side.advance()
            while side.step == self.step < self._steps:  # so that the clock never decides whose turn it is
                side.advance()
        self.step = self._first.step
        self.latest = self._first.latest

    def metrics(self) -> dict[str, float]:
        row = self._first.metrics()
        for name, side in list(self.sides.items())[1:]:
            row |= {f"{name}/{key}": value for key, value in side.learning.tally.take().items()}
        return row

    def state(self) -> dict[str, Any]:
        return self._first.state() | {"teams": [side.state() for side in self._others]}

    def restore(self, state: dict[str, Any], source: str) -> None:
        for side, own in zip(self.sides.values(), [state, *state["teams"]], strict=True):
            side.restore(own, source)
        self.step = self._first.step

    def close(self) -> None:
        for side in self.sides.values():
            side.close()


class _AllLearning:
    """The first side's `Learning`, but for what a run must know of all sides to save them and to end."""

    def __init__(self, sides: list[Learning]) -> None:
        self._sides = sides
        self.buffer = self  # a run asks a buffer only for `files` and `release`

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sides[0], name)

    @property
    def weights(self) -> Variables:
        first, *others = self._sides
        named = (
            (f"teams/{i}/{name}", variable)
            for i, side in enumerate(others)
            for name, variable in side.weights.items()
        )
        return first.weights | dict(named)

    def owed(self, step: int) -> int:
        return sum(side.owed(step) for side in self._sides)

    def files(self) -> list[str]:
        return [name for side in self._sides for name in side.buffer.files()]

    def release(self, needed: Collection[str]) -> None:
        for side in self._sides:
            side.buffer.release(set(needed))
