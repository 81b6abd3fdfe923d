"""`marl-run check-env`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options

if TYPE_CHECKING:
    from marl_envs.check.report import Report

_REPLAY_EPISODES = 5000


def command(
    env: Annotated[str, typer.Argument(metavar="ENV", help="An env id, or your own as file.py:factory.")],
    steps: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="The budget to recommend for.")
    ] = None,
    baseline: Annotated[str | None, typer.Option(metavar="POLICY", help="A rule to start from.")] = None,
    limits: options.Limits = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what the toolkit sees of an env, and look for the usual mistakes. --set takes the env's keys."""
    from marl.algorithms import fitting
    from marl.batch import step_bytes
    from marl.evaluation.tasks import env_config, task_settings
    from marl_envs.check.probe import check_env
    from marl_envs.limits import unlimited_cost

    with options.clean_stdout():
        settings = options.settings(assignments, limits, env=env, baseline=baseline)
        task = task_settings({}, settings)
        report = check_env(env_config(task))
    for name in task.limits.keys() - report.metrics.keys() if report.episodes else ():
        report.error(f"The env never reported '{name}', which has a limit.", "Correct the name.")
    if problem := unlimited_cost(report.metrics, task.limits):
        report.warn(*problem)
    length = report.length_max or report.spec.max_episode_steps
    facts: dict[str, Any] = {
        "step_bytes": step_bytes(report.spec),
        "replay_bytes": length and _REPLAY_EPISODES * (length + 1) * step_bytes(report.spec),
        "algorithms": fitting(report.spec),
    }
    with options.clean_stdout():
        facts |= _advice(settings | ({"steps": steps} if steps else {}))
    print(json.dumps(report.to_json() | facts) if as_json else _describe(report, facts))
    if not report.ok:
        raise typer.Exit(1)


def _advice(settings: dict[str, Any]) -> dict[str, Any]:
    """Give what `marl-run train` would choose for these settings, and why."""
    from marl.config.sources import override
    from marl.config.yaml_file import Document
    from marl.training.auto import chosen

    _, recipe = chosen(override(Document({}), settings))
    assert recipe
    return {"recommended": recipe.algo, "settings": recipe.settings, "reason": recipe.reason}


def _describe(report: Report, facts: dict[str, Any]) -> str:
    from marl.training.planning import size_text
    from marl.training.recipes import Recipe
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
        ("recommended", f"{Recipe(facts['recommended'], facts['settings'], '')}: {facts['reason']}"),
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
