"""`marl-run sweep`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options


def command(
    sweep: Annotated[str, typer.Argument(metavar="SWEEP", help="A YAML file, or a shipped sweep's name.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or this sweep's own to go on.")],
    jobs: Annotated[int, typer.Option(parser=options.count, metavar="N", help="Runs to train at once.")] = 1,
    ray_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Train each run on a node of this Ray cluster.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the sweep and list its runs by index. Train nothing.")
    ] = False,
    index: Annotated[
        int | None, typer.Option(metavar="I", help="Train only this run, from 0, as one job of an array.")
    ] = None,
) -> None:
    """Train a grid of settings, or search for the best, over seeds. Run again, it does what is left."""
    from marl.sweeps import api

    if dry_run:
        print(api.dry_run(sweep, out, ray_address, index))
        return
    outcome = api.run_sweep(sweep, out, jobs, ray_address, index)
    print(outcome.result.summary, flush=True)
    for error in outcome.errors:
        print(f"error: {error}", file=sys.stderr)
    if outcome.failures or outcome.lacks_winner:
        raise typer.Exit(1)
