"""`marl-run report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def command(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...",
            help="Runs, folders of runs, sweeps, a report's curves.json, CSV or marl-eval files, or the "
            "Sacred logs of PyMARL or EPyMARL.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A logged number, such as battle_won; by default the runs' own. "
            "It also says what a CSV file's values are.",
        ),
    ] = None,
    style: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="What to show, and its labels and colors.")
    ] = None,
) -> None:
    """Turn runs into learning curves, score tables and statistics across tasks."""
    from marl.reports.report import report

    print(report(sources, out, metric, style=style).summary)
    print(f"Figure: {out / 'figures/curves.pdf'}\nTable:  {out / 'tables/results.tex'}")
    print(f"Report: {out / 'report.html'}")
