"""Tracks which agents are alive. An agent ends only by a terminated or truncated flag, never by absence."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any


class Lives:
    """Tracks the live agents of one episode. After each step call `update`, and then `acting`.

    Attributes:
        alive: Those that have acted or are to act, and have had no flag since. Some may be on a break.
        ended: Those that have had a flag, and have not come back.
    """

    def __init__(self) -> None:
        self.alive: set[Any] = set()
        self.ended: set[Any] = set()
        self._flagged: set[Any] = set()

    def update(self, terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]) -> list[Any]:
        """Record a step's end flags by agent, and return the live agents that have just been truncated."""
        cut = [a for a, flag in truncations.items() if flag and a in self.alive and not terminations.get(a)]
        self._flagged.difference_update(terminations, truncations)
        for flags in (terminations, truncations):
            self._flagged.update(agent for agent, flag in flags.items() if flag)
        self.alive -= self._flagged
        self.ended |= self._flagged
        return cut

    def acting(self, offered: Iterable[Any]) -> list[Any]:
        """Return the agents that the env has `offered` for the next step and that have no end flag.

        A flag holds until the env takes it back, or stops offering the agent. Then the agent can come back.
        """
        offered = list(offered)
        self._flagged.intersection_update(offered)
        agents = [agent for agent in offered if agent not in self._flagged]
        self.alive.update(agents)
        self.ended.difference_update(agents)
        return agents
