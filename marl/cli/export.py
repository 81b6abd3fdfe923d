"""`marl-run export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options


def command(
    run: options.RunPath,
    out: Annotated[
        Path, typer.Option(metavar="PATH", help="A new folder, or a file ending in .onnx or .npz.")
    ],
    kind: Annotated[
        str | None,
        typer.Option("--format", metavar="savedmodel|onnx|npz", help="By default, what --out suggests."),
    ] = None,
    checkpoint: options.Checkpoint = "final",
    team: Annotated[
        str | None, typer.Option(metavar="SIDE", help="Which side of a run with `teams`.")
    ] = None,
) -> None:
    """Write a run's policy for use elsewhere, or its weights for `init_from`."""
    from marl.api.export import export

    with options.clean_stdout():
        written = export(run, out, kind, checkpoint, team)
    checked = "It reads back unchanged."
    if written.format != "npz":
        checked = (
            f"Loaded again, it acts as the trainer does; scores differ by at most {written.difference:.1g}."
        )
    print(f"Wrote {written.path} ({written.format}). {checked}")
