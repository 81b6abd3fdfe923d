"""The recipe of `rec_dqn`: the Q learner, with a network that ranks a feed."""

from marl.algorithms.recipe import q_recipe
from marl.algorithms.recommender.config import RecDQNConfig
from marl_envs import TeamSpec
from marl_envs.feeds import not_a_feed


def _why_unfit(spec: TeamSpec) -> str | None:
    cause = not_a_feed(spec)
    return cause and f"{cause} (see docs/recommender.md)"


RECIPES = {
    "rec_dqn": q_recipe(
        "DQN that ranks a feed: scores each candidate item for a user and her history",
        RecDQNConfig,
        network=f"{__package__}.network:FeedNetwork",
        why_unfit=_why_unfit,
    )
}
