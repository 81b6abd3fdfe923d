"""Who sits where: the agents that the learner plays in an episode, its partners and its opponents."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from marl_envs.adapters.sides import pick_team
from marl_envs.codec.native import stem
from marl_envs.codec.view import View
from marl_envs.config import EnvConfig
from marl_envs.errors import InputError
from marl_envs.spec import TeamSpec


class Seating:
    """The L lineups in which the learner can sit in the `whole` env. An episode's seed picks one.

    Attributes:
        own: `[L, N]`, the learner's seats.
        team: `[L, N]`, those and the seats of its `partners`. The others are those of its `opponents`.
        view: The agents that the learner is shown. In an episode, those in others' seats are absent.
        spec: The learner's team.
    """

    def __init__(self, whole: TeamSpec, config: EnvConfig) -> None:
        self.whole = whole
        lineups = _lineups(list(whole.agents), config)
        self.own = np.array([np.isin(whole.agents, own) for own, _ in lineups])
        self.team = np.array([np.isin(whole.agents, team) for _, team in lineups])
        self.partners = self.team & ~self.own
        self.opponents = ~self.team
        shown = self.own.any(axis=0)
        trained = config.trained_team
        if trained and set(np.compress(shown, whole.agents)) <= set(trained.agents) <= set(whole.agents):
            shown = np.isin(whole.agents, trained.agents)
        self.view = View(whole, np.flatnonzero(shown))
        self.spec = self.view.spec
        if len(lineups) > 1:
            if any(task.agents != whole.agents for task in whole.tasks):
                raise InputError(
                    "tasks: their agents differ, so a seat drawn at random may be empty. With partners or "
                    "opponents, name the learner's seats in `team`."
                )
            self.spec = replace(self.spec, sides=tuple(self.own.argmax(axis=0)[shown].tolist()))

    @property
    def has_others(self) -> bool:
        """Whether any seat is not the learner's."""
        return not self.own.all()

    def lineups(self, seeds: Any) -> Any:
        """Give the lineups `[R]` of the episodes with these `seeds [R]`."""
        return seeds % len(self.own)

    def with_lineup(self, seeds: np.ndarray, lineup: int) -> np.ndarray:
        """Give nearby seeds whose episodes all have this lineup."""
        return np.asarray(seeds - self.lineups(seeds) + lineup)

    def sees_every_move(self, trained: TeamSpec) -> bool:
        """Tell whether a policy was trained in all seats at once, and so also stepped while it waited."""
        return not trained.sides and trained.n_agents == self.whole.n_agents


def _lineups(agents: list[str], config: EnvConfig) -> list[tuple[list[str], list[str]]]:
    """List the learner's agents and its team's, for each lineup."""
    named = pick_team(agents, config.team)
    if config.opponents:
        sides = _sides(agents) if config.team is None else [named]
        if sides == [agents]:
            raise InputError("opponents is set, but every agent is in the team. Leave some out of the team.")
    elif config.partners and named != agents:
        return [(named, agents)]
    else:
        sides = [named]
    if not config.partners:
        return [(side, side) for side in sides]
    if all(len(side) == 1 for side in sides):
        raise InputError(f"partners is set, but '{sides[0][0]}' has no teammate. Leave partners out.")
    return [([agent], side) for side in sides for agent in side]


def _sides(agents: list[str]) -> list[list[str]]:
    """Group the agents by their names without numbers or, where those are all alike, set each apart."""
    stems = list(dict.fromkeys(map(stem, agents)))
    if len(stems) == 1:
        return [[agent] for agent in agents]
    return [[agent for agent in agents if stem(agent) == name] for name in stems]
