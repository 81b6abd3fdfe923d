"""`marl-run eval`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options

if TYPE_CHECKING:
    from marl.evaluation.summary import Evaluation


def command(
    policy: options.PolicySource,
    env: options.OtherEnv = None,
    episodes: Annotated[int, typer.Option(parser=options.count, metavar="N", help="Episodes to play.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episodes.")] = 0,
    checkpoint: options.Checkpoint = "final",
    sample: Annotated[
        bool, typer.Option("--sample", help="Draw actions as in training instead of greedily.")
    ] = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Film the first episode, as a new .gif or .mp4.")
    ] = None,
    trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The first episode step by step, as a new .html page or .csv."),
    ] = None,
    credit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Each agent's value over the first episode, as a plot or a .csv."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="POLICY", help="Compare it, episode by episode, with this policy or rule."),
    ] = None,
    limits: options.Limits = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a policy. --set takes the env's keys, such as env_args.N or team_reward."""
    from marl.api.evaluating import evaluate, task_keys

    settings = task_keys(options.settings(assignments, limits, env=env))
    files: dict[str, Any] = {"video": video, "trace": trace, "credit": credit}
    with options.clean_stdout():
        result = evaluate(
            policy,
            against=against,
            episodes=episodes,
            seed=seed,
            checkpoint=checkpoint,
            sample=sample,
            **files,
            **settings,
        )
        for path in filter(None, files.values()):
            print(f"Wrote {path}")
    if as_json:
        print(json.dumps({key: value for key, value in asdict(result).items() if value is not None}))
    else:
        print(*_lines(result, against), sep="\n")


def _lines(result: Evaluation, rival: str | None) -> Iterator[str]:
    """Put the scores into words, with any rival's and the gain over it."""
    from marl.config.metric import number_text
    from marl.evaluation.summary import metric_lines

    yield (
        f"Team return {number_text(result.return_mean)} (standard deviation "
        f"{number_text(round(result.return_std, 10), 3)}) over {result.episodes} episodes of "
        f"{number_text(result.length_mean)} steps on average"
    )
    yield from metric_lines(result)
    paired = result.against
    if paired is None:
        return
    yield f"{rival} has {number_text(paired['return_mean'])} on the same episodes."
    other = replace(result, **{key: value for key, value in paired.items() if hasattr(result, key)})
    yield from (f"  {line}" for line in metric_lines(other))
    gain, *ends = (number_text(x, sign="+") for x in (paired["gain"], *(paired["interval"] or ())))
    interval = f" (95% interval {ends[0]} to {ends[1]})" if ends else ""
    yield f"Gain {gain}{interval}: better in {paired['better']}, and worse in {paired['worse']}"
