"""`rec_dqn`: Q-learning with a network that ranks a feed."""

from __future__ import annotations

from typing import Any

from marl.learners import QLearner
from marl.learners.recommender.network import FeedNetwork
from marl.learners.settings.recommender import RecDQNSettings
from marl.networks import AgentNetwork
from marl_envs import TeamSpec


class RecDQNLearner(QLearner):
    """Takes Q-learning's loss as it is. An action shows one of the candidates."""

    settings = RecDQNSettings

    @classmethod
    def agent_network(cls, config: Any, team: TeamSpec) -> AgentNetwork:
        return FeedNetwork(config, team)
