"""`marl-run train`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from marl.cli import options
from marl.errors import InputError

if TYPE_CHECKING:
    from marl import Run
    from marl.config.metric import Metric


def command(
    config: Annotated[
        str | None, typer.Argument(metavar="[CONFIG]", help="A YAML file, or a shipped config's name.")
    ] = None,
    algo: Annotated[str | None, typer.Option(help="The algorithm; see `marl-run list algos`.")] = None,
    env: Annotated[str | None, typer.Option(help="An env id, or your own as file.py:factory.")] = None,
    steps: Annotated[
        int | None, typer.Option(parser=options.count, metavar="N", help="Env steps to train for.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed; by default 0.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A new folder; by default one under runs/.")
    ] = None,
    assignments: options.Assignments = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Go on with the run in --out if there is one, as after a requeue."),
    ] = False,
) -> None:
    """Train a team. Flags win over the config, and the config over the defaults."""
    from marl.api import runs
    from marl.config.sources import override, read_config
    from marl.config.yaml_file import Document
    from marl.store.folder import RunFolder
    from marl.training.continuation import check_same_settings

    settings = options.settings(assignments, algo=algo, env=env, steps=steps, seed=seed)
    document = override(Document({}) if config is None else read_config(config), settings)
    if resume and out is None:
        raise InputError("--resume needs --out, to know which run to go on with.")
    with options.clean_stdout():
        if resume and out and RunFolder(out).exists():
            check_same_settings(document, RunFolder(out))
            run = runs.resume(out)
        else:
            run = runs.start(document, out, progress=True)
    print_outcome(run)


def print_outcome(run: Run) -> None:
    from marl.config.metric import RETURN, Metric, shown_metrics
    from marl.config.yaml_file import read_mapping
    from marl.store.folder import RunFolder

    rows = run.metrics()
    path = Path(os.path.relpath(run.path)) if run.path.is_relative_to(Path.cwd()) else run.path
    if rows and "eval_return_mean" in (row := rows[-1]):
        spread = round(row["eval_return_std"], 10)
        print(
            f"Greedy team return after {row['step']:,} steps: {row['eval_return_mean']:.4g} "
            f"(standard deviation {spread:.3g} over {row['eval_episodes']} episodes)"
        )
        settings = read_mapping(RunFolder(run.path).config_file).values
        for metric in shown_metrics(Metric.parse(settings.get("metric")), row):
            if metric.name != RETURN:
                print(f"Greedy {metric.text(row[metric.key])} over {row['eval_episodes']} episodes")
        _print_best(rows, Metric.parse(settings.get("metric")), path)
    else:
        print(f"Trained without evaluation. Score it with: marl-run eval {path} --env ENV")
    print(f"Run:   {path}\nCurve: {path / 'curve.png'}")


def _print_best(rows: list[dict[str, float]], metric: Metric, path: Path) -> None:
    """Name the best checkpoint if it scored above the last one."""
    scored = [(score, row["step"], row) for row in rows if (score := metric.score(row)) is not None]
    best, step, row = max(scored, key=lambda entry: entry[:2], default=(0, 0, {}))
    if scored and best > scored[-1][0]:
        print(
            f"The best checkpoint, of step {step:,}, had {metric.text(row[metric.key])}. "
            f"Check it on new episodes: marl-run eval {path} --checkpoint best"
        )
