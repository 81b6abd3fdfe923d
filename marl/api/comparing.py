"""Play a policy and its rival on the same episodes in each scenario, and write the verdict."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.uniform import Uniform
from marl.api.evaluating import env_text, policy_name, task_keys, warning_once
from marl.config.scenarios import DEFAULT, read_scenarios
from marl.config.sources import override
from marl.config.yaml_file import Document, value_text
from marl.errors import EnvError, InputError
from marl.evaluation.comparison import Comparison, Scenario, Side
from marl.evaluation.naming import FINAL, Checkpoint
from marl.evaluation.scoring import (
    MOST_ENVS,
    clipped_share,
    config_of,
    episode_seeds,
    opened,
    play_each,
)
from marl.evaluation.summary import summarised
from marl.evaluation.tasks import task_settings
from marl.files import TEMPORARY, nearest_existing, new_path, publish, write_error
from marl_envs.errors import nearest
from marl_envs.limits import check_limited

log = logging.getLogger("marl")

EPISODES = 300
MOST_EPISODES = 1_000_000
_PAGE = "comparison.html"


@warning_once()
def compare(
    policy: Any,
    against: Any = None,
    *,
    out: str | Path | None = None,
    scenarios: Mapping[str, Mapping[str, Any]] | str | Path | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    checkpoint: Checkpoint = FINAL,
    **settings: Any,
) -> Comparison:
    """Find out whether a policy is no worse than its rival, and keeps its limits, in each scenario.

    Args:
        policy: A run, an export, "random", or a rule or its name. So is `against`, which by default is the
            run's `baseline`.
        out: A new or empty folder for `comparison.html` and `episodes.csv`.
        scenarios: Changes to the env's arguments, by name, or a YAML file of them.
        episodes: How many to play in each scenario.
        settings: The env's keys, such as `env`, `env_args` and `limits`, which win over the run's.
    """
    named = read_scenarios(scenarios)
    if not (isinstance(episodes, int | np.integer) and 0 < episodes <= MOST_EPISODES and 0 <= seed < 2**32):
        raise InputError(f"Give a whole number of episodes up to {MOST_EPISODES:,}, and a seed from 0 up.")
    folder = None if out is None else new_path(out, "--out", folder=True)
    policy = policy_name(policy)
    config = config_of(policy)
    against = policy_name(against or getattr(config, "baseline", None) or _no_rival(policy))
    given = task_keys(settings)
    tasks = {name: _with_arguments(given, arguments) for name, arguments in named.items()}
    for name, task in tasks.items():
        _try_env(name, named[name], task, policy)
    with opened(against, 1, seed, settings=given, host=policy):
        pass  # so that a rival that does not fit is refused before any episode is played

    # The run chose its checkpoint on the episodes of its own seed.
    numbers = range(seed * MOST_EPISODES + 1, seed * MOST_EPISODES + episodes + 2)
    seeds = tuple(number for number in numbers if not config or number != config.seed)[:episodes]
    results: dict[str, Scenario] = {}
    limited = task_settings({}, given).limits
    reported: set[str] = set()
    for name, task in tasks.items():
        log.info(f"Playing {episodes:,} episodes of the scenario '{name}'.")
        own = _side(policy, seeds, task, checkpoint)
        rival = _side(against, seeds, task, host=policy)
        reported |= {*own.scores.info, *rival.scores.info}
        is_last = len(results) == len(tasks) - 1  # a rare cost may show only in a later scenario
        check_limited(
            [x for x in limited if is_last or nearest(x, reported)], reported, "these episodes' infos"
        )
        results[name] = Scenario(
            name, named[name], seeds, own, rival, _replay(policy, against, checkpoint, task)
        )
    comparison = Comparison(policy, against, env_text(policy, given), results, checkpoint)
    if comparison.verdict == "pass" and episodes < EPISODES:
        log.warning(f"A pass on {episodes} episodes can miss rare trouble. Sign off on {EPISODES} or more.")
    return comparison if folder is None else _written(comparison, folder)


def _no_rival(policy: str) -> str:
    raise InputError(f"{policy} names no baseline to compare it with. Give --against, such as rules.py:rule.")


def _with_arguments(settings: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Lay a scenario's arguments over the settings."""
    return task_keys(settings | {f"env_args.{key}": value for key, value in arguments.items()})


def _try_env(name: str, arguments: dict[str, Any], settings: dict[str, Any], policy: str) -> None:
    """Refuse a scenario whose env does not start, before any episode is played."""
    try:
        with opened("random", 1, 0, settings=settings, host=policy) as (env, _):
            env.reset(np.zeros(1, np.intp), episode_seeds(0, 1))
    except (InputError, EnvError) as error:
        if name == DEFAULT:
            raise
        changes = ", ".join(f"{key}={value!r:.60}" for key, value in arguments.items())
        raise InputError(f"The scenario '{name}' does not start with {changes}. {error}") from None


def _side(
    policy: str,
    seeds: tuple[int, ...],
    settings: dict[str, Any],
    checkpoint: Checkpoint = FINAL,
    host: str | None = None,
) -> Side:
    """Play, for each of `seeds`, the first episode that `eval` plays with it."""
    episodes = np.concatenate([episode_seeds(seed, 1) for seed in seeds])
    copies = min(len(seeds), MOST_ENVS)
    with opened(policy, copies, seeds[0], checkpoint, settings=settings, host=host) as (env, agent):
        if isinstance(agent.actor, Uniform):  # each episode has the draws that a replay of it has
            players = (TeamAgent(Uniform(env.spec, np.random.default_rng(x)), env.num_envs) for x in seeds)
            each = [play_each(env, player, episodes[[i]]) for i, player in enumerate(players)]
            returns = np.concatenate([own[0] for own in each])
            lengths = np.concatenate([own[1] for own in each])
            metrics = [own[2][0] for own in each]
        else:
            returns, lengths, metrics = play_each(env, agent, episodes)
    scores = summarised(returns, lengths, metrics, env.summed, clipped_share(agent), env.limits)
    return Side(scores, tuple(lengths.tolist()), tuple(metrics))


def _replay(policy: str, against: str, checkpoint: Checkpoint, settings: dict[str, Any]) -> tuple[str, ...]:
    """Write the start of an `eval` command that plays both sides with these settings."""
    words = ["marl-run", "eval", policy, "--against", against]
    words += [] if checkpoint == FINAL else ["--checkpoint", str(checkpoint)]
    for key, given in settings.items():
        value = override(Document({}), {"value": given}).values["value"]  # without NumPy's types
        if key == "env":
            words += ["--env", value]
        elif key.startswith("limits."):
            words += ["--limit", f"{key.removeprefix('limits.')}={value_text(value)}"]
        else:
            words += ["--set", f"{key}={value_text(value)}"]
    return tuple(words)


def _written(comparison: Comparison, folder: Path) -> Comparison:
    """Write both files into `folder`, or neither."""
    from marl.reports.signoff.comparison import comparison_page, episodes_csv

    texts = {_PAGE: comparison_page(comparison), "episodes.csv": episodes_csv(comparison)}
    try:
        with tempfile.TemporaryDirectory(TEMPORARY, ".compare-", nearest_existing(folder)) as staging:
            for name, text in texts.items():
                Path(staging, name).write_text(text, encoding="utf-8")
            publish([Path(staging, name) for name in texts], folder)
    except OSError as error:
        raise write_error(folder, error) from error
    return replace(comparison, page=folder / _PAGE)
