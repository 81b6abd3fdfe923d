"""Learning from a dataset, with nothing to collect."""

from __future__ import annotations

from typing import Any

from marl.config.common import Config
from marl.runners.learning import Learning
from marl.runners.system import System
from marl_envs.spec import Arrays


class OfflineRunner:
    """Learns from a dataset. Steps are only counted, to pace updates and schedules as env steps would."""

    def __init__(self, config: Config, system: System) -> None:
        self._config = config
        self.learning = Learning(config, system)
        self.step = 0
        self.latest: Arrays | None = None

    def advance(self) -> None:
        size = self._config.round_steps
        goal = min((self.step // size + 1) * size, self._config.steps)
        if not self.learning.catch_up(goal):
            self.step = goal
            self.learning.due(goal)()
            self.learning.sync(goal)

    def metrics(self) -> dict[str, float]:
        return {}

    def state(self) -> dict[str, Any]:
        return {"step": self.step, "learning": self.learning.state()}

    def restore(self, state: dict[str, Any], source: str) -> None:
        self.learning.restore(state["learning"], source)
        self.step = state["step"]

    def close(self) -> None:
        """Do nothing, since there is nothing to release."""
