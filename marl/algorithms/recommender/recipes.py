"""`rec_dqn`: the Q learner, with a network that ranks a feed."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from marl.agents.exploration import Explorer
from marl.algorithms.recipe import Recipe
from marl.algorithms.recommender.config import RecDQNConfig
from marl.algorithms.replay import replay_system
from marl.algorithms.value.recipes import q_learner
from marl.runners.system import System
from marl_envs import TeamSpec
from marl_envs.feeds import not_a_feed

if TYPE_CHECKING:
    from marl.algorithms.recommender.network import FeedNetwork


def feeds_only(spec: TeamSpec) -> str | None:
    cause = not_a_feed(spec)
    return cause and f"{cause} (see docs/recommender.md)"


def feed_network(config: RecDQNConfig, spec: TeamSpec) -> FeedNetwork:
    from marl.algorithms.recommender.network import FeedNetwork

    return FeedNetwork(spec, config)


def build(config: RecDQNConfig, spec: TeamSpec, folder: Path) -> System:
    from marl.algorithms.recommender.network import FeedNetwork

    explore = feed_network(config, spec)
    table = explore.towers[0].id_table
    if config.table is not None:
        table.vectors.assign(config.table)

    def networks() -> dict[str, FeedNetwork]:
        return {"agent": FeedNetwork(spec, config, table if config.embeddings else None)}

    return replay_system(config, spec, folder, q_learner(config), networks, explore)


RECIPES = {
    "rec_dqn": Recipe(
        summary="DQN that ranks a feed: scores each candidate item for a user and her history",
        config=RecDQNConfig,
        network=feed_network,
        explorer=Explorer,
        build=build,
        objection=feeds_only,
    )
}
