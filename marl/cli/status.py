"""`marl-run status`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options


def command(
    folder: Annotated[Path, typer.Argument(metavar="RUN_OR_SWEEP", help="The folder of a run or a sweep.")],
    as_json: options.AsJson = False,
) -> None:
    """Show how far a run or a sweep has got, and whether it is still alive."""
    from marl.sweeps.status import status

    data, text = status(folder)
    print(json.dumps(data) if as_json else text)
