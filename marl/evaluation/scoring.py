"""Play a fixed set of episodes and score them."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.controller import Controlled, Controller, is_controller
from marl.agents.uniform import Uniform
from marl.config.common import Config
from marl.config.keys import TaskSettings
from marl.config.limits import check_episodes
from marl.config.objects import name_of
from marl.errors import InputError
from marl.evaluation.episodes import play_episodes
from marl.evaluation.fit import fitted_to
from marl.evaluation.naming import FINAL, Checkpoint, split_step
from marl.evaluation.pools import Sources, fill
from marl.evaluation.stored import load_rule
from marl.evaluation.summary import Evaluation, summarised
from marl.evaluation.tasks import env_code, env_config, evaluation_task, task_settings, with_copies_apart
from marl.evaluation.trained import Trained, load_sides, load_trained
from marl.evaluation.video import video_path, write_video
from marl.exports.portable import portable
from marl.runners.collector import FIRST_TRAINING_SEED
from marl.store.folder import RunFolder
from marl.store.pool import with_own_policies
from marl.streams import stream
from marl_envs.adapters.sides import pick_team
from marl_envs.limits import check_limited
from marl_envs.team import TeamEnv, open_evaluation_env

log = logging.getLogger("marl")

MOST_ENVS = 20
_RULES = (
    "env",
    "env_args",
    "tasks",
    "team_reward",
    "max_episode_steps",
    "team",
    "teams",
    "partners",
    "opponents",
    "limits",
)


def episode_seeds(seed: int, episodes: int) -> np.ndarray:
    """Draw seeds that training never uses. The first ones do not depend on how many are asked for."""
    return stream(seed, "evaluation").integers(FIRST_TRAINING_SEED, size=episodes)


def fresh_seeds(seed: int, episodes: int, config: Config) -> np.ndarray:
    """Draw like `episode_seeds`, but skip the seeds on which this run chose its best checkpoint."""
    used = episode_seeds(config.seed, config.eval_episodes or 0)
    seeds = episode_seeds(seed, episodes + len(used))
    return seeds[~np.isin(seeds, used)][:episodes]


def play(
    env: TeamEnv, agent: TeamAgent, seeds: np.ndarray, each_step: Callable[[], None] = lambda: None
) -> Evaluation:
    """Play one episode for each seed, to its end, so that short episodes count no more than long ones."""
    return summarised(*play_each(env, agent, seeds, each_step), env.summed, clipped_share(agent), env.limits)


def play_each(
    env: TeamEnv, agent: TeamAgent, seeds: np.ndarray, each_step: Callable[[], None] = lambda: None
) -> tuple[np.ndarray, np.ndarray, list[dict[str, float]]]:
    """Play as `play` does, and give each episode's return, its length and the env's numbers for it."""
    returns = np.zeros(len(seeds))
    lengths = np.zeros(len(seeds), int)
    metrics: dict[int, dict[str, float]] = {}
    kept = np.ones(len(seeds), bool)
    stalled = 0
    for first in range(0, len(seeds), env.num_envs):
        for envs, _, _, result in play_episodes(env, agent, seeds[first : first + env.num_envs]):
            each_step()
            if result:
                returns[first + envs] += result.reward
                lengths[first + envs] += 1
                kept[first + envs[result.dropped]] = False
                for position in np.flatnonzero(result.terminated | result.truncated):
                    metrics[first + envs[position]] = result.metrics.get(int(position), {})
        for episode in set(range(first, min(first + env.num_envs, len(seeds)))) - metrics.keys():
            metrics[episode] = env.sums(episode - first)
            stalled += 1
    if stalled:
        log.warning(
            f"{stalled} episodes were scored at {lengths.max():,} steps, unfinished. Set max_episode_steps."
        )
    if not kept.any():  # the env failed in all of them
        return play_each(env, agent, seeds + 1, each_step)
    return returns[kept], lengths[kept], [metrics[i] for i in np.flatnonzero(kept).tolist()]


def clipped_share(agent: TeamAgent) -> float:
    """Give the share of a rule's actions so far that lay outside their bounds. A network's never do."""
    return float(getattr(agent.actor, "clipped", 0.0))


def frames(env: TeamEnv, agent: TeamAgent, seeds: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rendered frames of the first episode that `play` would play."""
    # All the first episodes are played, since they share the agent's random numbers.
    for moment in play_episodes(env, agent, seeds[: env.num_envs]):
        if moment.envs[0] != 0:
            return
        frame = env.render(0)
        if frame is None:
            raise InputError(
                "--video: this env draws no picture. Give it a render() that returns an RGB array; "
                "some envs need --set env_args.render_mode=rgb_array."
            )
        yield frame


@contextmanager
def opened(
    policy: str | Path,
    num_envs: int,
    seed: int,
    checkpoint: Checkpoint = FINAL,
    sample: bool = False,
    settings: dict[str, Any] | None = None,
    host: str | Path | Config | None = None,
    together: bool = False,
) -> Iterator[tuple[TeamEnv, TeamAgent]]:
    """Open a run, an export, a controller or "random", and its env, with `settings` laid over that.

    With a `host`, which is another policy or a live run's settings, it plays in that one's env and by
    that one's rules.
    A rule plays one episode after another, unless it may play them `together`.
    """
    if num_envs < 1 or seed < 0:
        raise InputError("The number of episodes must be at least 1, and the seed at least 0.")
    settings = settings or {}
    given = task_settings({}, settings)
    controller = _controller(str(policy), host) if is_controller(policy) else None
    sides = load_sides(policy, checkpoint) if _is_trained(policy) else []
    if not sides and checkpoint not in (FINAL, "last"):
        raise InputError(f"The policy {policy} has no checkpoints. Leave --checkpoint out.")
    config = _with_own_pools(sides[0].config, policy) if sides else None
    task = evaluation_task(config, settings) if config else given
    if host:
        config = host if isinstance(host, Config) else config_of(host)
        hosts = evaluation_task(config, settings) if config else given
        task = task.replaced(**{key: getattr(hosts, key) for key in _RULES})
        if not sides:  # a rule sees the env as the host does, through its wrappers
            task = hosts.replaced(from_baseline="no")
        elif config and config.eval_wrappers is not None:
            task = task.replaced(wrappers=hosts.wrappers, wrapper_args=hosts.wrapper_args)
        if isinstance(host, Config):  # its code is in use already
            config = None
            if sides and sides[0].spec.advised:  # a correction brings its own copy of its rule
                if not task.baseline:
                    raise InputError(f"The export {policy} cannot act without its rule. Name its run.")
                task = task.replaced(baseline=name_of(load_rule(sides[0].path, sides[0].config).rule))
    if config and not task.env:
        raise InputError(
            f"{host or policy} does not name its env. Give --env, with any arguments as "
            "--set env_args.NAME=VALUE and any opponents as --set opponents=POLICY."
        )
    if controller:  # it needs the env's own observations, and may keep state anywhere
        task = task.replaced(isolate_envs=False)
        num_envs = num_envs if together else 1
    owner = host if isinstance(host, str | Path) else policy
    with env_code(owner, config, settings) if config else nullcontext():
        task = with_copies_apart(task) if num_envs > 1 else task
        trained = _side_in(task, sides) if sides else None
        seats = replace(env_config(task), trained_team=trained.spec if trained else None)
        with open_evaluation_env(seats, num_envs) as env:
            fill(env.others, task, Sources(own=sides or controller), stream(seed, "pool"), sample)
            if trained:
                yield env, fitted_to(trained, env.spec, task.env or "").agent(env.num_envs, sample, seed)
            elif controller:
                yield env, TeamAgent(Controlled(controller, env), env.num_envs)
            else:
                yield env, TeamAgent(Uniform(env.spec, np.random.default_rng(seed)), env.num_envs)


def evaluate(
    policy: str | Path,
    episodes: int,
    seed: int = 0,
    checkpoint: Checkpoint = FINAL,
    sample: bool = False,
    settings: dict[str, Any] | None = None,
    video: str | Path | None = None,
) -> Evaluation:
    check_episodes(episodes)
    path = None if video is None else video_path(video)
    with opened(policy, min(episodes, MOST_ENVS), seed, checkpoint, sample, settings) as (env, agent):
        seeds = seeds_for(policy, episodes, seed, checkpoint)
        if path:
            before = copy.deepcopy(agent.state())
            write_video(path, frames(env, agent, seeds))
            agent.restore(before)
        result = play(env, agent, seeds)
    check_limited(task_settings({}, settings or {}).limits, result.info, "these episodes' infos")
    return result


def evaluate_rival(
    rival: str, policy: str, episodes: int, seed: int, checkpoint: Checkpoint, settings: dict[str, Any]
) -> Evaluation:
    """Score `rival` greedily in the env, and on the episodes, that `evaluate` gives to `policy`."""
    with opened(rival, min(episodes, MOST_ENVS), seed, settings=settings, host=policy) as (env, agent):
        return play(env, agent, seeds_for(policy, episodes, seed, checkpoint))


def config_of(policy: str | Path) -> Config | None:
    """Read the settings of a run or an export. Return None for a rule or for random play."""
    if not _is_trained(policy):
        return None
    run = RunFolder(split_step(policy)[0])
    return _with_own_pools(run.config(), policy) if run.exists() else load_trained(policy).config


def _with_own_pools(config: Config, policy: str | Path) -> Config:
    return with_own_policies(config, RunFolder(split_step(policy)[0]))


def _side_in(task: TaskSettings, sides: list[Trained]) -> Trained:
    """Pick the side of a run with `teams` that the task's `team` names."""
    if len(sides) == 1:
        return sides[0]
    agents = [agent for side in sides for agent in side.spec.agents]
    wanted = set(pick_team(agents, task.learning_team))
    for side in sides:
        if wanted <= set(side.spec.agents):
            return side
    names = " or ".join(str(side.config.team) for side in sides)
    raise InputError(f"This run has `teams`, and is scored one side at a time. Set team to {names}.")


def env_name(policy: str | Path, settings: dict[str, Any]) -> str:
    """Name the env in which `policy` is evaluated with these `settings`. A run's has no folder."""
    config = config_of(policy)
    return str(settings.get("env") or (config and portable(config.eval_env or config.env)))


def _controller(rule: str, host: str | Path | Config | None) -> Controller:
    """Load a rule. The baseline of a run that is the `host` comes from that run's own copy."""
    if isinstance(host, str | Path) and (config := config_of(host)) and config.baseline == rule:
        return load_rule(split_step(host)[0], config)
    return Controller(rule)


def _is_trained(policy: str | Path) -> bool:
    return not is_controller(policy) and str(policy).lower() != "random"


def seeds_for(policy: str | Path, episodes: int, seed: int, checkpoint: Checkpoint) -> np.ndarray:
    """Draw the seeds of the episodes on which a policy is evaluated."""
    if episodes < 1 or seed < 0:
        raise InputError("The number of episodes must be at least 1, and the seed at least 0.")
    if checkpoint == "best" and RunFolder(policy).exists():
        return fresh_seeds(seed, episodes, RunFolder(policy).config())
    return episode_seeds(seed, episodes)
