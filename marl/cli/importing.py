"""`marl-run import`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from marl.cli import options


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A CSV or Parquet table, a Minari dataset or an OG-MARL vault."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.h5", help="A new file.")],
    time: Annotated[
        list[str] | None, _column("Numbers or timestamps. Repeat it for a date and a time.")
    ] = None,
    agent: Annotated[str | None, _column("The agent's name. One agent needs none.")] = None,
    action: Annotated[list[str] | None, _column("What the agent did. Repeatable.")] = None,
    reward: Annotated[str | None, _column("What the agent earned by that action.")] = None,
    episode: Annotated[str | None, _column("The episode. Without one, only gaps in time end them.")] = None,
    terminated: Annotated[str | None, _column("1 where the task ended, so that nothing follows.")] = None,
    ignore: Annotated[list[str] | None, _column("A column to leave out. Repeatable.")] = None,
    time_format: Annotated[
        str | None, typer.Option(metavar="FORM", help="Such as '%d/%m/%Y %H:%M', where times are ambiguous.")
    ] = None,
    continuous: Annotated[
        bool, typer.Option("--continuous", help="The actions are amounts, even if they are whole numbers.")
    ] = False,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Treat rows that cannot be read as missing.")
    ] = False,
    env: Annotated[
        str | None, typer.Option(help="Take the spaces from this env, and not from the logs.")
    ] = None,
    assignments: options.Assignments = None,
) -> None:
    """Store logs as a dataset. A table has a row for each agent and time.

    Each column option defaults to the column of its own name, and the other columns are the observation.
    --set takes env_args, team_reward and record_info.
    """
    from marl.api.importing.source import import_dataset

    with options.clean_stdout():
        imported = import_dataset(
            source,
            out,
            time=time or (),
            agent=agent,
            action=action or (),
            reward=reward,
            episode=episode,
            terminated=terminated,
            ignore=ignore or (),
            time_format=time_format,
            continuous=continuous,
            skip_bad_rows=skip_bad_rows,
            **options.settings(assignments, env=env),
        )
    print(imported.summary)
    print(f"Learn from it with: marl-run train --set {shlex.quote(f'dataset={out}')}")
