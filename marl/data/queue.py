"""Fresh experience, handed to the learner once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from marl.batch import join
from marl.data.base import Source
from marl_envs.spec import Arrays


class Queue(Source):
    def __init__(self) -> None:
        self._waiting: list[Arrays] = []

    def add(self, experience: Arrays) -> None:
        self._waiting.append(experience)

    def ready(self) -> bool:
        return bool(self._waiting)

    def sample(self, updates: int, progress: float) -> Iterator[tuple[int, Arrays]]:
        batch = join(self._waiting)
        self._waiting = []
        yield updates, batch | {"weight": batch["mask"].astype(np.float32)}

    def save(self) -> dict[str, Any]:
        return {"waiting": self._waiting}

    def restore(self, state: dict[str, Any]) -> None:
        self._waiting = list(state["waiting"])
