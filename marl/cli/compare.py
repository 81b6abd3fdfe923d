"""`marl-run compare`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options


def command(
    policy: options.PolicySource,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    against: Annotated[
        str | None, typer.Option(metavar="POLICY", help="Its rival; by default the run's baseline.")
    ] = None,
    env: options.OtherEnv = None,
    limits: options.Limits = None,
    episodes: Annotated[
        int, typer.Option(parser=options.count, metavar="N", help="Episodes to play in each scenario.")
    ] = 300,
    scenario: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME:KEY=VALUE,...", help="The env with other arguments. Repeatable."),
    ] = None,
    scenarios: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="Scenarios, as lines `NAME: {KEY: VALUE}`.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episodes.")] = 0,
    checkpoint: options.Checkpoint = "final",
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Sign a policy off: check that it keeps its limits, and is no worse than its rival, in each scenario.

    The exit status is 0 only if every scenario passes.
    """
    from marl.api.comparing import compare
    from marl.api.evaluating import task_keys
    from marl.config.scenarios import read_scenarios
    from marl.reports.signoff.wording import summary

    settings = task_keys(options.settings(assignments, limits, env=env))
    named = read_scenarios(scenarios, scenario or ())
    with options.clean_stdout():
        result = compare(
            policy,
            against,
            out=out,
            scenarios=named,
            episodes=episodes,
            seed=seed,
            checkpoint=checkpoint,
            **settings,
        )
    print(json.dumps(result.to_json()) if as_json else f"{summary(result)}\nPage: {result.page}")
    if result.verdict != "pass":
        raise typer.Exit(1)
