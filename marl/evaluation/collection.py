"""Play episodes with a policy, and store them as a dataset."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from marl import batch as batches
from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.buffers.episode_file import EpisodeFile, episode_file
from marl.config.sections import Epsilon, Exploration
from marl.errors import InputError
from marl.evaluation.scoring import LONGEST_EPISODE, MOST_ENVS, Evaluation, stage, summarised
from marl.files import new_path
from marl.runners.collector import FIRST_TRAINING_SEED
from marl.runners.system import stream
from marl_envs.codec.actions import random_actions
from marl_envs.spec import Arrays, allocate
from marl_envs.team import TeamEnv

_PIECE_BYTES = 16_000_000


def collect(
    policy: str | Path,
    out: str | Path,
    episodes: int,
    seed: int = 0,
    epsilon: float = 0.0,
    checkpoint: str = "last",
    settings: dict[str, Any] | None = None,
) -> Evaluation:
    """Write the episodes to a new file, and give their scores. They are never those that `eval` plays."""
    if not 0 <= epsilon <= 1:
        raise InputError(f"--epsilon is a probability, and {epsilon} is none. Keep it from 0 to 1.")
    path = new_path(out, "--out")
    with stage(policy, min(episodes, MOST_ENVS), seed, checkpoint, settings=settings) as (env, agent):
        if epsilon and not agent.explorer:
            chance, rng = Epsilon(shape="constant", start=epsilon), stream(seed, "exploration")
            agent.explorer = _Slipping(env.spec, chance, Exploration(), env.num_envs, 1, rng)
        seeds = stream(seed, "envs").integers(FIRST_TRAINING_SEED, 2**31, episodes)
        with episode_file(path, env.spec, env.team_reward, episodes, env.num_envs) as file:
            groups = range(0, episodes, env.num_envs)
            scores = [
                _record(env, agent, seeds[first : first + env.num_envs], file, first) for first in groups
            ]
    returns, lengths = np.concatenate(scores, axis=1)
    return summarised(returns, lengths, {})


class _Slipping(Explorer):
    """Each agent, with chance ε, acts uniformly at random instead of greedily. It suits any action space."""

    def choose(self, rows: np.ndarray, outputs: Arrays, observation: Arrays, step: int) -> Arrays:
        slips = self._rng.random((len(rows), self._spec.n_agents, 1)) < self._epsilon.start
        random = random_actions(self._spec, observation, self._rng)
        return {key: np.where(slips, array, outputs[key]) for key, array in random.items()}


def _record(env: TeamEnv, agent: TeamAgent, seeds: np.ndarray, file: EpisodeFile, first: int) -> np.ndarray:
    """Play an episode a seed into the file's rows from `first` on. Gives returns and lengths `[2, R]`."""
    spec, rows, scores = env.spec, np.arange(len(seeds)), np.zeros((2, len(seeds)))
    limit, layout = spec.max_episode_steps or LONGEST_EPISODE, batches.step_layout(spec)
    span = min(limit, max(1, _PIECE_BYTES // (len(seeds) * batches.step_bytes(spec))))

    def seen(observation: Arrays) -> Arrays:
        return observation | {key: agent.carried[key][rows] for key in batches.history_layout(spec)}

    observation = env.reset(rows, seeds)
    agent.reset(rows)
    file.write(first, 0, {key: array[:, None] for key, array in seen(observation).items() if key in layout})
    start = 0
    while len(rows):
        piece, t = allocate(layout, len(seeds), span), 0
        while len(rows) and t < span:
            actions = agent.actions_in(agent.act(rows, observation))
            result = env.step(rows, actions)
            agent.rewarded(rows, result.reward)
            scores[:, rows] += [result.reward, np.ones(len(rows))]
            cut = ~result.terminated & (result.truncated | (start + t + 1 == limit))
            flags = {"terminated": result.terminated, "truncated": cut, "mask": np.ones(len(rows), bool)}
            step = seen(result.observation) | actions | flags | {"reward": result.reward}
            for key, array in piece.items():
                array[rows, t] = step[key]
            going = ~(result.terminated | cut)
            rows, t = rows[going], t + 1
            observation = {key: array[going] for key, array in result.observation.items()}
        for key, array in piece.items():  # what was observed after a step is stored one place later
            file.write(first, start + batches.is_observed(key), {key: array[:, :t]})
        start += t
    return scores
