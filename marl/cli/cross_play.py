"""`marl-run cross-play`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options


def command(
    policies: Annotated[
        list[str], typer.Argument(metavar="POLICY...", help="Runs, RUN@STEP, exports, rules or `random`.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for the heat map and the matrix.")],
    env: options.OtherEnv = None,
    episodes: Annotated[
        int, typer.Option(parser=options.count, metavar="N", help="Episodes for each pair and seating.")
    ] = 20,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episodes.")] = 0,
    sample: Annotated[
        bool, typer.Option("--sample", help="Draw actions as in training instead of greedily.")
    ] = False,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Play each policy with each other one, in every seating. --set takes the env's keys."""
    from rich.console import Console
    from rich.table import Column, Table

    from marl.api.cross_play import cross_play, gap_text, short_names
    from marl.config.metric import number_text
    from marl.evaluation.tasks import task_settings

    settings = options.settings(assignments, env=env)
    task_settings({}, settings)  # so that `--set seed=1` is not taken for an argument below
    with options.clean_stdout():
        result = cross_play(policies, out, episodes=episodes, seed=seed, sample=sample, **settings)
    if as_json:
        print(json.dumps(asdict(result)))
        return
    numbers = [str(i + 1) for i in range(len(policies))]
    table = Table("", "policy", *(Column(number, justify="right") for number in numbers), box=None)
    for number, name, row in zip(numbers, short_names(result.policies), result.returns, strict=True):
        table.add_row(number, name, *map(number_text, row))
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)
    print(gap_text(result))
    print(f"Heat map: {out / 'cross_play.png'}")
