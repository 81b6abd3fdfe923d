"""`marl-run train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options
from marl.cli.outcome import print_outcome
from marl.errors import InputError


def command(
    config: Annotated[
        str | None, typer.Argument(metavar="[CONFIG]", help="A YAML file, or a shipped config's name.")
    ] = None,
    algo: Annotated[
        str | None,
        typer.Option(help="One of `marl-run list algos`, or your own as file.py. By default it is chosen."),
    ] = None,
    env: Annotated[str | None, typer.Option(help="An env id, or your own as file.py:factory.")] = None,
    steps: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="Env steps to train for.")
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="Train for this long instead, and race a few recipes first."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed; by default 0.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A new folder; by default one under runs/.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="POLICY", help="A rule, run or export to start from and to beat.")
    ] = None,
    limits: options.Limits = None,
    assignments: options.Assignments = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Go on with the run in --out if there is one, as after a requeue."),
    ] = False,
) -> None:
    """Train a team. Flags win over the config, and the config over the defaults."""
    from marl.config.sources import override
    from marl.config.yaml_file import Document
    from marl.store.folder import read_settings
    from marl.sweeps import timed

    settings = options.settings(
        assignments, limits, algo=algo, env=env, steps=steps, minutes=minutes, seed=seed, baseline=baseline
    )
    document = override(Document({}) if config is None else read_settings(config), settings)
    if resume and out is None:
        raise InputError("--resume needs --out, to know which run to go on with.")
    with options.clean_stdout():
        if resume and out:
            run = timed.resume_or_start(document, out)
        else:
            run = timed.start(document, out, progress=True)
    print_outcome(run)
