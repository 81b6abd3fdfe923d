"""`marl-run eval`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from marl.cli import options


def command(
    policy: options.PolicySource,
    env: options.OtherEnv = None,
    episodes: Annotated[int, typer.Option(parser=options.count, metavar="N", help="Episodes to play.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episodes.")] = 0,
    checkpoint: options.Checkpoint = "last",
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
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a policy. --set takes the env's keys, such as env_args.N or team_reward."""
    from marl.evaluation.credit import plot_credit
    from marl.evaluation.scoring import evaluate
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
        for path in filter(None, (video, credit)):
            print(f"Wrote {path}")
    if as_json:
        print(json.dumps(asdict(result)))
        return
    print(
        f"Team return {result.return_mean:.4g} (standard deviation {round(result.return_std, 10):.3g}) over "
        f"{result.episodes} episodes of {result.length_mean:.4g} steps on average"
    )
    for key, value in result.info.items():
        count = result.info_counts.get(key)
        note = f" (reported in {count} of {result.episodes} episodes)" if count else ""
        print(f"{key}: {value:.4g}{note}")
