"""Play episodes to their ends. Everything that acts outside training runs this loop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from marl.agents.agent import TeamAgent
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv, TeamStep

LONGEST_EPISODE = 30_000  # for an env that states no limit


class Moment(NamedTuple):
    """The start of E episodes, or one step of those that were still going."""

    envs: np.ndarray  # [E], their indices
    observation: Arrays  # [E, ...], after the step
    actions: Arrays  # [E, N, ...]; empty at the start
    result: TeamStep | None  # None at the start


def play_episodes(env: TeamEnv, agent: TeamAgent, seeds: np.ndarray) -> Iterator[Moment]:
    """Play an episode from each of at most `env.num_envs` seeds, until it ends or reaches the limit."""
    envs = np.arange(len(seeds))
    observation = env.reset(envs, seeds)
    agent.reset(envs, seeds)
    agent.see(envs, observation)
    yield Moment(envs, observation, {}, None)
    for _ in range(episode_limit(env)):
        actions = agent.actions_in(agent.act(envs, observation))
        result = env.step(envs, actions)
        agent.rewarded(envs, result.seen_reward)
        agent.see(envs, result.observation)
        yield Moment(envs, result.observation, actions, result)
        going = ~(result.terminated | result.truncated)
        if not going.any():
            return
        envs = envs[going]
        observation = {key: array[going] for key, array in result.observation.items()}


def episode_limit(env: TeamEnv) -> int:
    """Return the most steps that an episode is played for."""
    return env.spec.max_episode_steps or LONGEST_EPISODE
