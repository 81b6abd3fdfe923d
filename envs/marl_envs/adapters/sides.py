"""Tells an env's sides apart by the agents' names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from marl_envs.codec.native import stem
from marl_envs.errors import InputError, nearest

_OPPOSING = (  # the starts of two sides' names
    ("adversary|enemy|opponent", ""),
    ("red", "blue"),
    ("black", "white"),
    ("predator|tiger|hunter|pursuer", "prey|deer|evader"),
    ("attacker", "defender"),
    ("seeker", "hider"),
    ("guard", "prisoner"),
    ("team_?(a|0|1)", "team_?(b|1|2)"),
)


def pick_team(agents: Sequence[Any], wanted: Sequence[str] | None) -> list[Any]:
    """Select the agents that `wanted` names: by full name, else by name without number, else by prefix."""
    if wanted is None:
        return list(agents)
    team = set()
    for name in map(str, wanted):
        found = (
            [agent for agent in agents if str(agent) == name]
            or [agent for agent in agents if stem(agent) == name]
            or [agent for agent in agents if str(agent).startswith(name)]
        )
        if not found:
            names = [str(agent) for agent in agents]
            hint = nearest(name, [*names, *map(stem, names)])
            raise InputError(f"team names '{name}', but the agents are {', '.join(names)}.{hint}")
        team.update(found)
    return [agent for agent in agents if agent in team]


def have_opposing_names(agents: Sequence[Any]) -> bool:
    """Tell whether the agents' names suggest two opposing sides, such as `red_0` and `blue_0`."""
    stems = {stem(agent).lower() for agent in agents}
    for one, other in _OPPOSING:
        side = {name for name in stems if re.match(one, name)}
        if side and any(re.match(other, name) for name in stems - side):
            return True
    return False


def pick_a_side(agents: Sequence[Any]) -> str:
    """Write the advice to show when opposing `agents` would be trained as one team."""
    stems = sorted({stem(agent) for agent in agents})
    options = " or ".join(stems if len(stems) > 1 else map(str, agents))
    return (
        f"Pick a side with team: {options}. To train every side, set teams, or for sides that are alike "
        "opponents: self. If they do cooperate, name them all in team."
    )


def info_of(infos: Mapping[Any, Any], agent: Any) -> Mapping[Any, Any]:
    """Return an agent's own info, or the shared one if the env has one info for all agents."""
    is_by_agent = all(isinstance(info, Mapping) for info in infos.values())
    return infos.get(agent, {} if is_by_agent else infos)
