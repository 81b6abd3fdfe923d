"""Choose the policy that a run delivers: its last checkpoint, unless that has fallen clearly."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from marl.config.metric import RETURN, Metric

Row = Mapping[str, float]

FELL = "Training ended far below its best"
_EARLIER_CANDIDATES = 3
_LEAST_FALL = 0.1  # of the way from the worst evaluation to the best


@dataclass
class Final:
    """The entry "final" of `run.json`.

    Attributes:
        step: The checkpoint that is delivered. None stands for the last one.
        warnings: What is wrong with that policy. Whatever loads it repeats these.
        episodes: The number of fresh episodes on which candidates were scored, if any were.
        scores: Each candidate's `metric` on those, by its step.
    """

    step: int | None = None
    warnings: list[str] = field(default_factory=list)
    episodes: int = 0
    scores: dict[str, float] = field(default_factory=dict)


def ranked(evaluations: list[dict[str, float]], metric: Metric) -> list[dict[str, float]]:
    """Sort the evaluations that have a score, best first. In a tie the later one is the better."""
    scored = [row for row in evaluations if metric.key in row]
    return sorted(scored, key=lambda row: (metric.score(row), row["step"]), reverse=True)


def standard_error(evaluation: Row, metric: Metric) -> float:
    """Compute the standard error of an evaluation's score, or 0 if its row does not give the spread."""
    if metric.name == RETURN:
        spread = evaluation["eval_return_std"]
    elif metric.is_win_rate:
        spread = math.sqrt(max(evaluation[metric.key] * (1 - evaluation[metric.key]), 0))
    else:
        spread = 0.0
    return spread / math.sqrt(evaluation["eval_episodes"])


def has_fallen(evaluations: list[dict[str, float]], metric: Metric) -> bool:
    """Tell whether the latest evaluation is below the best by more than noise, and by enough to matter."""
    order = ranked(evaluations, metric)
    if not order or metric.key not in evaluations[-1]:
        return False
    best = order[0]
    latest = evaluations[-1]
    fall = abs(best[metric.key] - latest[metric.key])
    reach = abs(best[metric.key] - order[-1][metric.key])
    noise = 2 * math.hypot(standard_error(best, metric), standard_error(latest, metric))
    return fall > max(noise, _LEAST_FALL * reach)


def candidates(evaluations: list[dict[str, float]], metric: Metric, kept: Collection[int]) -> list[int]:
    """List the last step, and then the best few `kept` steps whose evaluations ranked above it."""
    steps = [int(row["step"]) for row in ranked(evaluations, metric)]
    last = int(evaluations[-1]["step"])
    better = [step for step in steps[: steps.index(last)] if step in kept]
    return [last, *better[:_EARLIER_CANDIDATES]]


def chosen(fresh: Mapping[int, Row], metric: Metric, last: int) -> int:
    """Pick the step that did best on `fresh` episodes, if it beats the `last` by more than noise."""
    best = max(fresh, key=lambda step: (metric.sign * fresh[step][metric.key], step), default=last)
    return best if last not in fresh or beats(fresh[best], fresh[last], metric) else last


def beats(one: Row, other: Row, metric: Metric) -> bool:
    """Tell whether `one` evaluation is the better by more than the standard error of their difference."""
    gain = metric.sign * (one[metric.key] - other[metric.key])
    return gain > math.hypot(standard_error(one, metric), standard_error(other, metric))


def fall_warning(evaluations: list[dict[str, float]], metric: Metric, delivered: int) -> str:
    """Describe a fall, for a run that delivers the earlier checkpoint of the step `delivered`."""
    best = ranked(evaluations, metric)[0]
    latest = evaluations[-1]
    return (
        f"{FELL}: {metric.text(latest[metric.key])} at step {latest['step']:,}, after "
        f"{metric.text(best[metric.key])} at step {best['step']:,}. So the final policy is the checkpoint of "
        f"step {delivered:,}. A lower `lr` may keep training from falling."
    )
