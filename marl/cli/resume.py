"""`marl-run resume`."""

from __future__ import annotations

from typing import Annotated

import typer

import marl
from marl.cli import options
from marl.cli.outcome import print_outcome


def command(
    run: options.RunPath,
    steps: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="A new total of env steps.")
    ] = None,
    take_edits: Annotated[
        bool,
        typer.Option("--take-edits", help="Use your files as they are now, and not the run's own copies."),
    ] = False,
) -> None:
    """Go on with a run from its last checkpoint."""
    with options.clean_stdout():
        finished = marl.resume(run, steps=steps, take_edits=take_edits)
    print_outcome(finished)
