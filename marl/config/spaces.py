"""Whether a method can serve a team's agents and actions."""

from __future__ import annotations

import math

from marl.config.common import Config
from marl.errors import InputError
from marl_envs import TeamSpec
from marl_envs.codec.spaces import leaves

_MOST_ACTIONS = 4096


def discrete_only(team: TeamSpec) -> str | None:
    """Say why the actions cannot be scored one by one, if they cannot."""
    count = math.prod(team.action_sizes)
    if team.n_controls:
        return "it scores each action, and these are continuous (Box)"
    if count > _MOST_ACTIONS:
        return f"it scores each of an agent's {count:,} actions, and takes at most {_MOST_ACTIONS:,}"
    return None


def bounded_only(team: TeamSpec) -> str | None:
    """Say why the controls cannot be mapped onto their bounds, if they cannot."""
    for agent in team.native.get("agents", ()):
        for _, space in leaves(agent["action"]):
            if space["kind"] == "Box" and None in (*space["low"], *space["high"]):
                return "it maps its controls onto their bounds, and an action's Box lacks one"
    return None


def check_separate_actors(config: Config, team: TeamSpec, otherwise: str) -> None:
    """Refuse a `sharing` that leaves a method whose agents take turns with one actor for the whole team."""
    groups = {"all": 1, "groups": len(set(team.groups)), "none": team.n_agents}[config.sharing]
    if groups == 1 and team.n_agents > 1:
        raise InputError(
            f"With `sharing: {config.sharing}` this team has one actor, so there are no turns to take, and "
            f"{config.algo} would be {otherwise}. Use {otherwise}, or `sharing: none`."
        )
