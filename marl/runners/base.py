"""What a run needs of any runner."""

from __future__ import annotations

from typing import Any, Protocol

from marl.runners.learning import Learning
from marl_envs.spec import Arrays


class Runner(Protocol):
    """Collects and learns in rounds. Between calls of `advance` it is idle, and can be read and saved.

    Attributes:
        step: The steps taken so far.
        latest: The experience that arrived last, if any arrives.
    """

    learning: Learning
    step: int
    latest: Arrays | None

    def advance(self) -> None:
        """Run one round, or a part of it that takes some seconds."""

    def metrics(self) -> dict[str, float]:
        """Return the runner's own entries for a row of training metrics."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any], source: str) -> None: ...

    def close(self) -> None: ...
