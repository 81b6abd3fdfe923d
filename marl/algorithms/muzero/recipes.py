"""MuZero's recipe."""

from marl.algorithms.muzero.config import MuZeroConfig, joint_action_count
from marl.algorithms.muzero.selector import TreeSearch
from marl.algorithms.recipe import Recipe
from marl_envs import TeamSpec

_MOST_JOINT_ACTIONS = 1024


def _why_unfit(spec: TeamSpec) -> str | None:
    count = joint_action_count(spec)
    if spec.n_controls:
        return "it searches a tree of actions, and these are continuous (Box)"
    if count > _MOST_JOINT_ACTIONS:
        return (
            f"it searches all {count:,} joint actions of the team, and takes at most {_MOST_JOINT_ACTIONS:,}"
        )
    return None


RECIPES = {
    "muzero": Recipe(
        "Tree search over the joint action, in a learnt model of the team",
        MuZeroConfig,
        learner=f"{__package__}.learner:MuZeroLearner",
        network=f"{__package__}.network:MuZeroNetwork",
        selector=TreeSearch,
        why_unfit=_why_unfit,
    )
}
