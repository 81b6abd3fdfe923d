"""`marl-run copy`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="See `marl-run list`. Or `examples`.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A new file ending in .py, or a new folder for `examples`.")
    ],
    mixer: Annotated[
        bool, typer.Option("--mixer", help="Copy the mixer of this name, and not the algorithm.")
    ] = False,
) -> None:
    """Write a built-in algorithm, network, mixer or actor as a file to edit, or write the examples."""
    from marl.api.copies import copy, copy_examples

    if name == "examples":
        print(f"Wrote the examples and our curves. Run the manual's commands in {copy_examples(out)}.")
        return
    written = copy(name, out, mixer=mixer)
    flags = ["--algo", written.algo]
    if written.key != "algo":
        flags += ["--set", f"{written.key}={written.name}"]
    print(f"Wrote {written.path}. Edit it, and train it with:")
    print(f"  marl-run train {shlex.join(flags)} --env ENV")
