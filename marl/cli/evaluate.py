"""`marl-run eval`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from marl.cli import options
from marl.errors import InputError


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
    from marl.evaluation.credit import plot_credit
    from marl.evaluation.scoring import evaluate, evaluate_rival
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
        rival = against and evaluate_rival(against, policy, episodes, seed, checkpoint, settings)
        for path in filter(None, (video, credit)):
            print(f"Wrote {path}")
    gain = _gain(result.returns, rival.returns) if rival else None
    if as_json:
        print(json.dumps(asdict(result) | ({"against": gain} if gain else {})))
        return
    print(
        f"Team return {result.return_mean:.4g} (standard deviation {round(result.return_std, 10):.3g}) over "
        f"{result.episodes} episodes of {result.length_mean:.4g} steps on average"
    )
    for key, value in result.info.items():
        count = result.info_counts.get(key)
        note = f" (reported in {count} of {result.episodes} episodes)" if count else ""
        print(f"{key}: {value:.4g}{note}")
    if gain:
        interval = " (95% interval {:+.3g} to {:+.3g})".format(*gain["interval"]) if gain["interval"] else ""
        print(f"{against} has {gain['return_mean']:.4g} on the same episodes.")
        print(f"Gain {gain['gain']:+.3g}{interval}: better in {gain['better']}, and worse in {gain['worse']}")


def _gain(returns: Sequence[float], rivals: Sequence[float]) -> dict[str, Any]:
    """The paired differences of two policies' returns, in which the luck of each episode cancels."""
    import numpy as np

    from marl.reports.statistics import mean

    if len(returns) != len(rivals):
        raise InputError("--against: the env failed in some episodes, so they cannot be paired. Try again.")
    gains = np.subtract(returns, rivals)
    gain, *interval = mean(gains)
    return {
        "return_mean": float(np.mean(rivals)),
        "gain": gain,
        "interval": interval if len(gains) > 1 else None,
        "better": int((gains > 0).sum()),
        "worse": int((gains < 0).sum()),
    }
