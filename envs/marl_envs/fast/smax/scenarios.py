"""SMAX's maps, teams that the user lists, and the spec that the twin and the original share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs.codec.native import spec_from_spaces
from marl_envs.errors import InputError, nearest
from marl_envs.fast import checks
from marl_envs.fast.smax.units import FIRST_ATTACK, KINDS, OTHER_FEATURES, OWN_FEATURES, STOP
from marl_envs.spec import Part, TeamSpec

_LARGEST_TEAM = 200  # observations grow with the square of the teams


@dataclass(frozen=True)
class Scenario:
    """The two teams of a battle. `allies` and `enemies` give each unit's kind, as its index in `KINDS`.

    Attributes:
        drawn_kinds: Whether each episode draws the allies' kinds, and gives the enemies the same.
        drawn_places: Whether teams start reflected or surrounded, as in SMACv2, and not in two huddles.
    """

    allies: tuple[int, ...]
    enemies: tuple[int, ...]
    drawn_kinds: bool = False
    drawn_places: bool = False


def _team(**counts: int) -> tuple[int, ...]:
    return tuple(kind for kind, name in enumerate(KINDS) for _ in range(counts.get(name, 0)))


MAPS = {
    "3m": Scenario(_team(marine=3), _team(marine=3)),
    "8m": Scenario(_team(marine=8), _team(marine=8)),
    "25m": Scenario(_team(marine=25), _team(marine=25)),
    "2s3z": Scenario(_team(stalker=2, zealot=3), _team(stalker=2, zealot=3)),
    "3s5z": Scenario(_team(stalker=3, zealot=5), _team(stalker=3, zealot=5)),
    "3s5z_vs_3s6z": Scenario(_team(stalker=3, zealot=5), _team(stalker=3, zealot=6)),
    "3s_vs_5z": Scenario(_team(stalker=3), _team(zealot=5)),
    "5m_vs_6m": Scenario(_team(marine=5), _team(marine=6)),
    "10m_vs_11m": Scenario(_team(marine=10), _team(marine=11)),
    "27m_vs_30m": Scenario(_team(marine=27), _team(marine=30)),
    "6h_vs_8z": Scenario(_team(hydralisk=6), _team(zealot=8)),
    **{f"smacv2_{n}_units": Scenario(_team(marine=n), _team(marine=n), True, True) for n in (5, 10, 20)},
}


def choose_scenario(map_name: Any, allies: Any, enemies: Any) -> Scenario:
    """Choose the scenario from the arguments `map`, `allies` and `enemies`. The default is 2s3z."""
    if allies is None and enemies is None:
        return MAPS[checks.one_of("map", "2s3z" if map_name is None else map_name, MAPS)]
    if map_name is not None:
        raise InputError("env_args has both a map and teams of your own. Set env_args.map to null.")
    return Scenario(_listed_team("allies", allies), _listed_team("enemies", enemies))


def _listed_team(argument: str, team: Any) -> tuple[int, ...]:
    if not isinstance(team, Mapping | list | tuple):
        raise InputError(
            f"env_args.{argument} must list a team, as [stalker, zealot, zealot] or "
            f"{{stalker: 1, zealot: 2}}, not {team!r}."
        )
    for name in team:
        if not isinstance(name, str) or name not in KINDS:
            raise InputError(
                f"env_args.{argument} has the unknown unit {name!r}.{nearest(str(name), KINDS)}\n"
                f"The units are: {', '.join(KINDS)}."
            )
    size = len(team)
    if isinstance(team, Mapping):
        size = sum(checks.whole(f"{argument}.{name}", count, least=0) for name, count in team.items())
    if not 1 <= size <= _LARGEST_TEAM:
        raise InputError(f"env_args.{argument} must have from 1 to {_LARGEST_TEAM} units, not {size}.")
    return _team(**team) if isinstance(team, Mapping) else tuple(list(KINDS).index(name) for name in team)


def battle_spec(n_allies: int, n_enemies: int, max_steps: int) -> TeamSpec:
    """Build the allies' spec, with each flat observation divided into entities.

    SMAX tests its limit before it counts a step, so an episode can last `max_steps + 1` steps.
    """
    first_enemy = (n_allies - 1) * OTHER_FEATURES
    first_own = first_enemy + n_enemies * OTHER_FEATURES
    size = first_own + OWN_FEATURES
    agents = [f"ally_{i}" for i in range(n_allies)]
    spec = spec_from_spaces(
        dict.fromkeys(agents, Box(-1, 1, (size,))),
        dict.fromkeys(agents, Discrete(FIRST_ATTACK + n_enemies)),
        Box(-np.inf, np.inf, ((OWN_FEATURES + 2) * (n_allies + n_enemies),)),
        max_episode_steps=max_steps + 1,
    )
    parts = [part for part in spec.parts if part.array != "obs"]
    for i in range(n_allies):
        parts += [
            Part("allies", i, "obs", 0, first_enemy, (n_allies - 1, OTHER_FEATURES)),
            Part("enemies", i, "obs", first_enemy, first_own, (n_enemies, OTHER_FEATURES), FIRST_ATTACK),
            Part("own", i, "obs", first_own, size),
        ]
    return replace(spec, parts=tuple(parts), native={**spec.native, "dead_action": STOP})
