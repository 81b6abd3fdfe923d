"""MuZero: a learnt model, and a search in it for the team's joint action."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from marl.algorithms.muzero.config import MuZeroConfig, joint_action_count
from marl.algorithms.muzero.planner import SearchExplorer
from marl.algorithms.recipe import Recipe
from marl.buffers.replay import Replay
from marl.runners.system import Pace, System, stream
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.algorithms.muzero.network import MuZeroNetwork

_MOST_JOINT_ACTIONS = 1024


def searchable(spec: TeamSpec) -> str | None:
    if spec.n_controls:
        return "it searches a tree of actions, and these are continuous (Box)"
    if (count := joint_action_count(spec)) > _MOST_JOINT_ACTIONS:
        return (
            f"it searches all {count:,} joint actions of the team, and takes at most {_MOST_JOINT_ACTIONS:,}"
        )
    return None


def network(config: MuZeroConfig, spec: TeamSpec) -> MuZeroNetwork:
    from marl.algorithms.muzero.network import MuZeroNetwork

    return MuZeroNetwork(spec, config)


def build(config: MuZeroConfig, spec: TeamSpec, folder: Path) -> System:
    from marl.algorithms.muzero.learner import MuZeroLearner

    return System(
        learner=MuZeroLearner(config, spec, lambda: {"agent": network(config, spec)}),
        explore=network(config, spec),
        explorer=SearchExplorer,
        buffer=Replay(config, spec, stream(config.seed, "sampling"), folder),
        pace=Pace.of(config),
    )


RECIPES = {
    "muzero": Recipe(
        summary="Tree search over the joint action, in a learnt model of the team",
        config=MuZeroConfig,
        network=network,
        explorer=SearchExplorer,
        build=build,
        objection=searchable,
    )
}
