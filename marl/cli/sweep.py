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
) -> None:
    """Train a grid of settings, or search for the best, over seeds. Run again, it does what is left."""
    from marl.sweeps.api import run_sweep

    outcome = run_sweep(sweep, out, jobs, ray_address)
    print(outcome.summary, flush=True)
    for run, cause in outcome.failures.items():
        print(f"error: {run} failed: {cause}\n  Its output is in {run}.log", file=sys.stderr)
    if outcome.failures:
        raise typer.Exit(1)
