"""Options that several commands share."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from marl.config.limits import LARGEST_NUMBER
from marl.errors import InputError

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A config key, dotted if nested. Repeatable."),
]
Limits = Annotated[
    list[str] | None,
    typer.Option(
        "--limit",
        metavar="NAME=X",
        help="The most that an episode's sum of info[NAME] may average. Repeatable.",
    ),
]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
PolicySource = Annotated[
    str,
    typer.Argument(
        metavar="POLICY",
        help="A run folder, RUN@STEP, an export, `random`, or your rule as file.py:function.",
    ),
]
OtherEnv = Annotated[str | None, typer.Option(help="The env to play; by default the run's evaluation env.")]
Checkpoint = Annotated[
    str, typer.Option(metavar="final|last|best|STEP", help="Which of a run's checkpoints.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def count(text: str | int) -> int:
    """Parse a whole number as a config may write it: 300000, 300_000 or 3e5."""
    from marl.config.yaml_file import read_value

    try:
        value = read_value(str(text), "the value")
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    if type(value) is not int or value < 1:
        raise typer.BadParameter(f"expected a whole number above 0, such as 300000 or 3e5; got '{text}'.")
    if value > LARGEST_NUMBER:
        raise typer.BadParameter(f"the limit is {LARGEST_NUMBER:,}.")
    return value


def settings(assignments: list[str] | None, limits: list[str] | None = None, **flags: Any) -> dict[str, Any]:
    """Merge the `--set` values, the `--limit` values and the flags that were given into one mapping."""
    from marl.config.sources import parse_assignments

    for limit in limits or []:
        name, _, bound = limit.partition("=")
        if not (name.strip() and bound.strip()) or name.rstrip().endswith(("<", ">")):
            raise InputError(f"--limit {limit}: expected NAME=X, such as --limit cost=25 for at most 25.")
    values = parse_assignments([*(assignments or []), *(f"limits.{limit.strip()}" for limit in limits or [])])
    for key, value in flags.items():
        if value is not None and values.setdefault(key, value) != value:
            raise InputError(f"--{key} and --set {key} disagree. Keep one.")
    return values


@contextmanager
def clean_stdout() -> Iterator[None]:
    """Send what envs print to stderr, from native code too, so that stdout holds only a command's result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # C's own buffer would otherwise be written at exit
        os.dup2(saved, 1)
        os.close(saved)
