"""Small cooperative games with known optima, as PettingZoo parallel envs."""

from marl_envs.games.graph_spread import GraphSpread
from marl_envs.games.levers import Levers
from marl_envs.games.matrix import Climbing, Matrix, Nonmonotonic, Penalty
from marl_envs.games.maze import Maze
from marl_envs.games.multi_step import MultiStep
from marl_envs.games.news_feed import NewsFeed
from marl_envs.games.predator_prey import PredatorPrey
from marl_envs.games.two_step import TwoStep
from marl_envs.games.view import Game

GAMES: dict[str, type[Game]] = {
    "two_step": TwoStep,
    "multi_step": MultiStep,
    "nonmonotonic": Nonmonotonic,
    "climbing": Climbing,
    "penalty": Penalty,
    "matrix": Matrix,
    "levers": Levers,
    "predator_prey": PredatorPrey,
    "news_feed": NewsFeed,
    "maze": Maze,
    "graph_spread": GraphSpread,
}

__all__ = ["GAMES"]
