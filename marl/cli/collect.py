"""`marl-run collect`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options


def command(
    policy: options.PolicySource,
    episodes: Annotated[int, typer.Option(parser=options.count, metavar="N", help="Episodes to store.")],
    out: Annotated[Path, typer.Option(metavar="FILE.h5", help="A new file.")],
    env: options.OtherEnv = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episodes.")] = 0,
    epsilon: Annotated[
        float, typer.Option(metavar="P", help="Each agent's chance of a random action instead of its best.")
    ] = 0.0,
    checkpoint: options.Checkpoint = "final",
    assignments: options.Assignments = None,
) -> None:
    """Store a policy's episodes, to learn from with --set dataset=FILE.h5. --set takes the env's keys."""
    from marl.config.metric import number_text
    from marl.evaluation.collection import collect
    from marl.evaluation.summary import clipped_text
    from marl.training.planning import size_text

    settings = options.settings(assignments, env=env)
    with options.clean_stdout():
        result = collect(policy, out, episodes, seed, epsilon, checkpoint, settings)
    print(
        f"Wrote {result.episodes:,} episodes ({result.length_mean * result.episodes:,.0f} steps, "
        f"{size_text(out.expanduser().stat().st_size)}) to {out}. "
        f"Their mean team return is {number_text(result.return_mean)}."
    )
    if result.clipped:
        print(clipped_text(result.clipped))
