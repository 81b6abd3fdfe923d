"""`marl-run check-env`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options

if TYPE_CHECKING:
    from marl_envs.check.probe import Report

_REPLAY_EPISODES = 5000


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
    facts = {
        "step_bytes": step_bytes(report.spec),
        "replay_bytes": length and _REPLAY_EPISODES * (length + 1) * step_bytes(report.spec),
        "algorithms": fitting(report.spec),
    }
    print(json.dumps(report.to_json() | facts) if as_json else _describe(report, facts))
    if not report.ok:
        raise typer.Exit(1)


def _describe(report: Report, facts: dict[str, Any]) -> str:
    from marl.training.planning import size_text

    spec = report.spec
    rows = [("env", f"{report.env} ({report.kind})"), ("agents", ", ".join(spec.agents))]
    rows += _by_space("observations", report.observation_spaces, f"{spec.obs_size} values")
    rows += _by_space(
        "actions", report.action_spaces, f"{list(spec.action_sizes)} choices, {spec.n_controls} controls"
    )
    rows += [("images", f"{image.name}: {' × '.join(map(str, image.shape))}") for image in spec.obs_images]
    rows += [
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
    rows += [("metric", f"{key}: {value:.4g}") for key, value in report.metrics.items()]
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
    ]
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
