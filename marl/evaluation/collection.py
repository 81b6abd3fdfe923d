"""Play episodes with a policy, and store them as a dataset."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from marl import batch as batches
from marl.agents.agent import TeamAgent
from marl.agents.uniform import PartlyUniform, Uniform
from marl.config.common import Config
from marl.config.limits import check_episodes
from marl.data.episode_file import EpisodeFile, episode_file
from marl.errors import InputError
from marl.evaluation.episodes import Moment, episode_limit, play_episodes
from marl.evaluation.naming import FINAL, Checkpoint
from marl.evaluation.scoring import MOST_ENVS, clipped_share, opened
from marl.evaluation.summary import Evaluation, summarised
from marl.files import new_path
from marl.runners.collector import FIRST_TRAINING_SEED
from marl.streams import stream
from marl_envs.fields import check_reported
from marl_envs.spec import Arrays, allocate
from marl_envs.team import TeamEnv

_PIECE_BYTES = 16_000_000


def collect(
    policy: str | Path,
    out: str | Path,
    episodes: int,
    seed: int = 0,
    epsilon: float = 0.0,
    checkpoint: Checkpoint = FINAL,
    settings: dict[str, Any] | None = None,
    host: Config | None = None,
) -> Evaluation:
    """Write the episodes to a new file, and give their scores. They are never those that `eval` plays.

    `host` holds the settings of a run in whose env they are played.
    """
    if not 0 <= epsilon <= 1:
        raise InputError(f"--epsilon is a probability, and {epsilon} is none. Keep it from 0 to 1.")
    check_episodes(episodes)
    path = new_path(out, "--out")
    with opened(policy, min(episodes, MOST_ENVS), seed, checkpoint, settings=settings, host=host) as (
        env,
        own,
    ):
        agent = own
        metrics: list[dict[str, float]] = []
        reported: set[str] = set()
        if epsilon and not isinstance(agent.actor, Uniform):
            agent = TeamAgent(PartlyUniform(agent.actor, epsilon, stream(seed, "exploration")), env.num_envs)
        seeds = stream(seed, "envs").integers(FIRST_TRAINING_SEED, 2**31, episodes)
        spec = replace(env.spec, advised=False)  # a dataset holds what was done, and not the rule's advice
        extras = {
            key: (x.shape[1:], x.dtype) for key, x in batches.select(agent.carried, batches.EXTRA).items()
        }
        with episode_file(
            path, spec, env.team_reward, env.record_info, episodes, env.num_envs, extras
        ) as file:
            groups = range(0, episodes, env.num_envs)
            scores = [
                _record(env, agent, seeds[first : first + env.num_envs], file, first, metrics, reported)
                for first in groups
            ]
            check_reported(env.record_info, reported, set().union(*metrics), "these episodes' infos")
    returns, lengths = np.concatenate(scores, axis=1)
    return summarised(returns, lengths, metrics, env.summed, clipped_share(own), env.limits)


def _record(
    env: TeamEnv,
    agent: TeamAgent,
    seeds: np.ndarray,
    file: EpisodeFile,
    first: int,
    metrics: list[dict[str, float]],
    reported: set[str],
) -> np.ndarray:
    """Play an episode for each seed, and write them from index `first` on. Return `[returns, lengths]`.

    Each episode's numbers are added to `metrics`, and the names of the env's fields to `reported`.
    """
    spec = env.spec
    limit = episode_limit(env)
    scores = np.zeros((2, len(seeds)))
    layout = file.layout
    span = max(1, _PIECE_BYTES // (len(seeds) * batches.step_bytes(spec)))
    moments = play_episodes(env, agent, seeds)
    ended: dict[int, dict[str, float]] = {}

    def seen(moment: Moment) -> Arrays:
        return moment.observation | {
            key: array[moment.envs] for key, array in agent.carried.items() if batches.is_observed(key)
        }

    file.write(first, 0, {key: array[:, None] for key, array in seen(next(moments)).items() if key in layout})
    for start in range(0, limit, span):
        piece = allocate(layout, len(seeds), min(span, limit))
        t = 0
        for t, moment in enumerate(islice(moments, span), 1):
            envs, _, actions, result = moment
            assert result
            scores[:, envs] += [result.reward, np.ones(len(envs))]
            ended |= {int(envs[position]): found for position, found in result.metrics.items()}
            cut = ~result.terminated & (result.truncated | (start + t == limit))
            outcome = {
                "reward": result.reward,
                "terminated": result.terminated,
                "truncated": cut,
                "mask": True,
            }
            step = seen(moment) | actions | outcome | result.fields
            for key in piece.keys() & step.keys():
                piece[key][envs, t - 1] = step[key]
            reported.update(result.fields)
        if not t:
            break
        for key, array in piece.items():  # what was observed after a step is stored one place later
            file.write(first, start + batches.is_observed(key), {key: array[:, :t]})
    metrics += [ended[row] if row in ended else env.sums(row) for row in range(len(seeds))]
    return scores
