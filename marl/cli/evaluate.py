"""`marl-run eval`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options
from marl.errors import InputError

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
    credit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Each agent's value over the first episode, as a plot or a .csv."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="POLICY", help="Compare it, episode by episode, with this policy or rule."),
    ] = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a policy. --set takes the env's keys, such as env_args.N or team_reward."""
    from marl.config.metric import number_text
    from marl.evaluation.credit import plot_credit
    from marl.evaluation.scoring import evaluate, evaluate_rival
    from marl.evaluation.summary import metric_lines
    from marl.evaluation.video import video_path
    from marl.files import new_path

    settings = options.settings(assignments, env=env)
    with options.clean_stdout():
        video = video and video_path(video)
        if credit:
            plot_credit(
                policy, new_path(credit, "--credit"), seed=seed, checkpoint=checkpoint, settings=settings
            )
        result = evaluate(policy, episodes, seed, checkpoint, sample, settings, video)
        rival = evaluate_rival(against, policy, episodes, seed, checkpoint, settings) if against else None
        for path in filter(None, (video, credit)):
            print(f"Wrote {path}")
    paired = _comparison(result, rival) if rival else None
    if as_json:
        print(json.dumps(asdict(result) | ({"against": paired} if paired else {})))
        return
    print(
        f"Team return {number_text(result.return_mean)} (standard deviation "
        f"{number_text(round(result.return_std, 10), 3)}) over {result.episodes} episodes of "
        f"{number_text(result.length_mean)} steps on average"
    )
    for line in metric_lines(result):
        print(line)
    if rival and paired:
        print(f"{against} has {number_text(rival.return_mean)} on the same episodes.")
        for line in metric_lines(rival):
            print(f"  {line}")
        print(_gain_text(paired))


def _comparison(own: Evaluation, rival: Evaluation) -> dict[str, Any]:
    """Compute the rival's scores and the paired gain over it, in which each episode's luck cancels."""
    import numpy as np

    from marl.reports.statistics import mean

    if own.episodes != rival.episodes:
        raise InputError("--against: the env failed in some episodes, so they cannot be paired. Try again.")
    gains = np.subtract(own.returns, rival.returns)
    gain, *interval = mean(gains)
    return {
        "return_mean": rival.return_mean,
        "info": rival.info,
        "reductions": rival.reductions,
        "costs": rival.costs,
        "clipped": rival.clipped,
        "gain": gain,
        "interval": interval if len(gains) > 1 else None,
        "better": int((gains > 0).sum()),
        "worse": int((gains < 0).sum()),
    }


def _gain_text(paired: dict[str, Any]) -> str:
    """Put a `_comparison` into a sentence."""
    from marl.config.metric import number_text

    gain, *ends = (number_text(x, sign="+") for x in (paired["gain"], *(paired["interval"] or ())))
    interval = f" (95% interval {ends[0]} to {ends[1]})" if ends else ""
    return f"Gain {gain}{interval}: better in {paired['better']}, and worse in {paired['worse']}"
