"""A news reader who tires of topics, and leaves when shown too much of one."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from marl_envs.draws import distinct, integers, uniform
from marl_envs.errors import InputError
from marl_envs.fast.base import ArrayEnv, World, envs_first
from marl_envs.fast.checks import whole
from marl_envs.feeds import LARGEST_ID, feed_of
from marl_envs.games.view import Game
from marl_envs.spec import Arrays

_TOPICS = 8
_LIKINGS = (0.9, 0.7, 0.5, 0.1)  # of a reader's three favourite topics, and of all others
_LEAST_APPEAL = 0.7
_TIRING = {"clicked": 0.5, "skipped": 0.25}  # the share of the way to 1 that a topic's tiredness moves
_KEPT = 0.7  # of tiredness, from one step to the next
_BOREDOM = 0.5  # the share of clicks that full tiredness costs


class BatchedNewsFeed(ArrayEnv):
    """The rules of `NewsFeed`.

    Topics, then readers, then articles are numbered from 1. They are the same in every episode.
    """

    def __init__(
        self,
        num_envs: int,
        readers: int = 50,
        articles: int = 200,
        candidates: int = 10,
        history: int = 5,
        max_cycles: int = 25,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs, unsupported)
        self._readers = whole("readers", readers)
        self._places = whole("candidates", candidates, 2)
        self._articles = whole("articles", articles, candidates)
        self._history = whole("history", history)
        self._first_article = 1 + _TOPICS + readers
        largest = _TOPICS + readers + articles
        if largest > LARGEST_ID:
            raise InputError(f"These readers and articles need more than {LARGEST_ID:,} ids. Use fewer.")
        shapes = dict(user=(2,), clicked=(history, 2), skipped=(history, 2), candidates=(candidates, 2))
        seen = Dict({key: Box(0, largest, shape, np.int64) for key, shape in shapes.items()})
        limit = whole("max_cycles", max_cycles)
        self._declare({"ranker": seen}, {"ranker": Discrete(candidates)}, Box(0, 1, (_TOPICS,)), limit)
        feed = feed_of(self.spec)
        assert feed
        self.feed = feed

        favourites = distinct(uniform(np.arange(readers), 3), _TOPICS)
        self._favourite = favourites[0]
        self._liking = np.full((_TOPICS, readers), _LIKINGS[-1])
        self._liking[favourites, np.arange(readers)] = np.array(_LIKINGS[:-1])[:, None]
        self._appeal = _LEAST_APPEAL + (1 - _LEAST_APPEAL) * uniform(np.arange(articles), 1, 3)[0]

    def probabilities(self, world: World) -> tuple[np.ndarray, np.ndarray]:
        """Compute each candidate's probabilities `[C, R]` of a click, and of the reader then leaving."""
        articles = world["candidates"]
        topics = articles % _TOPICS
        offered = articles >= 0
        tired = np.take_along_axis(world["tired"], topics, axis=0)
        click = self._liking[topics, world["reader"]] * self._appeal[articles] * (1 - _BOREDOM * tired)
        return click * offered, tired * tired * offered

    def _start(self, seeds: np.ndarray) -> World:
        count = len(seeds)
        return {
            "seed": seeds.astype(np.int64),
            "reader": integers(uniform(seeds, 1)[0], 0, self._readers - 1),
            "tired": np.zeros((_TOPICS, count)),
            "clicked": np.full((self._history, count), -1),
            "skipped": np.full((self._history, count), -1),
            "candidates": self._offer(uniform(seeds, self._places + 1, 1)),
        }

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        chosen = actions["actions"][:, 0, 0], np.arange(len(world["seed"]))
        draws = uniform(world["seed"], self._places + 3, world["clock"] * (self._places + 3))
        click_probability, leave_probability = self.probabilities(world)
        click = draws[0] < click_probability[chosen]
        leave = draws[1] < leave_probability[chosen]
        article = world["candidates"][chosen]
        its_topic = np.arange(_TOPICS)[:, None] == article % _TOPICS
        tired = _KEPT * world["tired"]
        for key, happened in (("clicked", click), ("skipped", ~click & (article >= 0))):
            world[key] = np.where(happened, np.concatenate([world[key][1:], article[None]]), world[key])
            tired += _TIRING[key] * (1 - tired) * (its_topic & happened)
        world["tired"] = tired
        world["candidates"] = self._offer(draws[2:])
        return click[None], leave

    def _offer(self, draws: np.ndarray) -> np.ndarray:
        """Draw candidates `[C, R]`: distinct articles in at least half of the slots, and -1 in the rest."""
        count = integers(draws[0], (self._places + 1) // 2, self._places)
        return np.where(np.arange(self._places)[:, None] < count, distinct(draws[1:], self._articles), -1)

    def _observe(self, world: World) -> Arrays:
        reader = world["reader"]
        columns = self.feed.columns
        obs = np.empty((self.spec.obs_size, len(reader)))
        obs[columns["user"]] = 1 + _TOPICS + reader, 1 + self._favourite[reader]
        for key in ("clicked", "skipped", "candidates"):
            articles = world[key]
            obs[columns[key]][0::2] = (self._first_article + articles) * (articles >= 0)
            obs[columns[key]][1::2] = (1 + articles % _TOPICS) * (articles >= 0)
        return {
            "obs": envs_first(obs)[:, None],
            "state": envs_first(world["tired"]),
            "legal": (world["candidates"] >= 0).T[:, None].copy(),
        }


class NewsFeed(Game):
    """One ranker earns 1 a click from a reader who tires of topics. For rec_dqn."""

    batched = BatchedNewsFeed

    def _own(self, arrays: Arrays, i: int) -> Any:
        assert isinstance(self._batch, BatchedNewsFeed)
        ids = arrays["obs"][0, i].astype(np.int64)
        spaces = self.observation_spaces["ranker"]
        return {key: ids[at].reshape(spaces[key].shape) for key, at in self._batch.feed.columns.items()}
