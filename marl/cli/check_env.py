"""`marl-run check-env`."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options

if TYPE_CHECKING:
    from marl_envs.check.report import Report

_REPLAY_EPISODES = 5000
_SLOW_STEPS_PER_SECOND = 1000
_LARGE_TEAM = 30


def command(
    env: Annotated[str, typer.Argument(metavar="ENV", help="An env id, or your own as file.py:factory.")],
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what the toolkit sees of an env, and look for the usual mistakes. --set takes the env's keys."""
    from marl.algorithms import fitting
    from marl.batch import step_bytes
    from marl.evaluation.tasks import env_config, task_settings
    from marl_envs.check.probe import check_env

    with options.clean_stdout():
        report = check_env(env_config(task_settings({}, options.settings(assignments, env=env))))
    length = report.length_max or report.spec.max_episode_steps
    facts: dict[str, Any] = {
        "step_bytes": step_bytes(report.spec),
        "replay_bytes": length and _REPLAY_EPISODES * (length + 1) * step_bytes(report.spec),
        "algorithms": fitting(report.spec),
    }
    facts["recommended"], facts["reason"] = recommend(report, facts["algorithms"])
    print(json.dumps(report.to_json() | facts) if as_json else _describe(report, facts))
    if not report.ok:
        raise typer.Exit(1)


def recommend(report: Report, fitting: list[str]) -> tuple[str, str]:
    """Choose which of the `fitting` algorithms to try first on the env of `report`, and say why."""
    spec = report.spec
    is_alone = spec.n_agents == 1
    is_batched = report.kind == "batched"
    is_slow = (report.steps_per_second or math.inf) < _SLOW_STEPS_PER_SECOND
    candidates = [  # the first whose condition holds, and which can serve the env
        (True, "rec_dqn", "the env is a feed, and it learns an embedding for each id"),
        (is_alone and is_slow, "dqn", "the env is slow, and replay learns from each step many times"),
        (is_alone and is_slow, "sac", "the env is slow, and replay learns from each step many times"),
        (is_alone, "ppo", "there is one agent and steps are cheap, and it needs little tuning"),
        (spec.turn_based, "mappo", "agents take turns, so there is no joint action for a mixer to value"),
        (spec.n_agents > _LARGE_TEAM, "ippo", "the team is large, and its critic reads one agent's view"),
        (is_batched, "mappo", "the env is batched, and it gets through steps fastest"),
        (True, "qmix", "the team's actions are discrete, and replay needs the fewest steps of the env"),
        (is_slow, "masac", "the actions are continuous and the env is slow, so replay is worth its cost"),
        (True, "mappo", "it takes continuous and compound actions, and needs little tuning"),
        (True, fitting[0], "it can serve these spaces"),
    ]
    return next((name, reason) for holds, name, reason in candidates if holds and name in fitting)


def _describe(report: Report, facts: dict[str, Any]) -> str:
    from marl.training.planning import size_text
    from marl_envs.metrics import reduction_text
    from marl_envs.parts import part_shapes

    spec = report.spec
    rows = [("env", f"{report.env} ({report.kind})"), ("agents", ", ".join(spec.agents))]
    rows += _by_space("observations", report.observation_spaces, f"{spec.obs_size} values")
    rows += _by_space(
        "actions", report.action_spaces, f"{list(spec.action_sizes)} choices, {spec.n_controls} controls"
    )
    rows += [("images", f"{image.name}: {' × '.join(map(str, image.shape))}") for image in spec.obs_images]
    rows += [
        ("parts", ", ".join(f"{name} {list(shape)}" for name, shape in part_shapes(spec).items())),
        ("masks", report.masks),
        ("state", "the env's own" if spec.state_source == "env" else "joined observations"),
        ("time limit", str(spec.max_episode_steps or "none stated")),
    ]
    if report.episodes:
        rows += [
            ("episode length", f"{report.length_mean:.4g} on average, at most {report.length_max}"),
            (
                "random return",
                f"{report.return_mean:.4g} ± {report.return_std:.3g} over {report.episodes} episodes "
                f"({report.team_reward} over agents)",
            ),
        ]
    for key, value in report.metrics.items():
        count = report.metric_counts.get(key, report.episodes)
        note = f"; reported in {count} of {report.episodes} episodes" if count < report.episodes else ""
        rows.append(("metric", f"{key}: {value:.4g} ({reduction_text(key, report.summed)}{note})"))
    if report.steps_per_second:
        rows.append(("speed", f"{report.steps_per_second:,.0f} steps/s"))
    whole = (
        f", {size_text(facts['replay_bytes'])} for {_REPLAY_EPISODES:,} episodes"
        if facts["replay_bytes"]
        else ""
    )
    rows += [
        ("replay", f"{facts['step_bytes']:,} bytes a step{whole}"),
        ("algorithms", ", ".join(facts["algorithms"])),
        ("recommended", f"{facts['recommended']}: {facts['reason']}"),
    ]
    if report.local_rewards:
        advice = "if each is mostly that agent's own doing, start with --algo ippo --set own_reward=1 instead"
        rows.append(("own rewards", f"they differ from agent to agent; {advice}"))
    lines = [f"{name:<16}{text}" for name, text in rows]
    problems = [f"{problem.severity}: {problem.what}\n  {problem.remedy}" for problem in report.problems]
    return "\n".join([*lines, "", *(problems or ["No problems found."])])


def _by_space(title: str, spaces: dict[str, str], otherwise: str) -> list[tuple[str, str]]:
    users: dict[str, list[str]] = {}
    for agent, space in spaces.items():
        users.setdefault(space, []).append(agent)
    if len(users) < 2:
        return [(title, next(iter(users), otherwise))]
    return [(title, f"{', '.join(agents)}: {space}") for space, agents in users.items()]
