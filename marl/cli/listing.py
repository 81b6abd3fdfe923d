"""`marl-run list`."""

from __future__ import annotations

from collections.abc import Iterable
from textwrap import indent
from typing import Annotated

import typer

from marl.errors import InputError


def command(
    kind: Annotated[
        str | None, typer.Argument(metavar="[algos|mixers|networks|envs|configs]", help="By default, all.")
    ] = None,
) -> None:
    """List algorithms, mixers, networks, envs, and shipped configs and sweeps."""
    from marl.algorithms import ALGORITHMS
    from marl.config.sources import shipped_configs
    from marl.parts import MIXERS, NETWORKS
    from marl_envs.errors import nearest
    from marl_envs.loading.catalogue import list_envs

    tables = {
        "algos": lambda: [(name, algorithm.summary) for name, algorithm in ALGORITHMS.items()],
        "mixers": lambda: [(name, summary) for name, (_, summary) in MIXERS.built_in.items()],
        "networks": lambda: [(name, summary) for name, (_, summary) in NETWORKS.built_in.items()],
        "envs": list_envs,
        "configs": lambda: [
            (name, label + path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# "))
            for subfolder, label in (("", ""), ("sweeps", "Sweep: "))
            for name, path in shipped_configs(subfolder).items()
        ],
    }
    if kind is not None and kind.lower() not in tables:
        raise InputError(
            f"There is no list '{kind}'.{nearest(kind, tables)} The lists are: {', '.join(tables)}."
        )
    for title in [kind.lower()] if kind else tables:
        if kind is None:
            print(f"{title}:")
        print(indent(_aligned(tables[title]()), "" if kind else "  "))


def _aligned(rows: Iterable[tuple[str, str]]) -> str:
    """Lay rows out in two columns. No line is wrapped, so that each can be searched for."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=1000, color_system=None)
    with console.capture() as captured:
        console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
