"""Choose the policy that a run delivers: its last checkpoint, unless that breaks a limit or has fallen."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from marl.config.metric import EXCESS, RETURN, Metric

Row = Mapping[str, float]

FELL = "Training ended far below its best"
BROKEN = "No policy of this run meets its limits"
_EARLIER_CANDIDATES = 3
_LIMITED_CANDIDATES = 5
_LEAST_FALL = 0.1  # of the way from the worst evaluation to the best


@dataclass
class Final:
    """The entry "final" of `run.json`.

    Attributes:
        step: The checkpoint that is delivered. None stands for the last one.
        warnings: What is wrong with that policy. Whatever loads it repeats these.
        episodes: The number of fresh episodes on which candidates were scored, if any were.
        scores: Each candidate's `metric` on those, by its step.
        over_limits: The candidates that broke a limit on those.
        costs: The final policy's on those, as in `Evaluation.costs`.
        met: Whether it met the limits there.
        against: With a baseline: the `verdict`, the paired `gain` with its `interval`, and the baseline's
            `return_mean` and `costs`.
        held_out: How it differs from the episodes of its dataset that were held out; see `departures`.
    """

    step: int | None = None
    warnings: list[str] = field(default_factory=list)
    episodes: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    over_limits: list[int] = field(default_factory=list)
    costs: dict[str, dict[str, Any]] = field(default_factory=dict)
    met: bool = True
    against: dict[str, Any] | None = None
    held_out: dict[str, Any] = field(default_factory=dict)


def ranked(evaluations: list[dict[str, float]], metric: Metric) -> list[dict[str, float]]:
    """Sort the evaluations that have a score, best first. In a tie the later one is the better.

    Those that meet the limits come first, and then those that come nearest.
    """
    scored = [row for row in evaluations if metric.key in row]
    return sorted(scored, key=lambda row: (-row.get(EXCESS, 0), metric.score(row), row["step"]), reverse=True)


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
    fall = metric.sign * (best[metric.key] - latest[metric.key])
    reach = max(metric.sign * (best[metric.key] - row[metric.key]) for row in order)
    noise = 2 * math.hypot(standard_error(best, metric), standard_error(latest, metric))
    return fall > max(noise, _LEAST_FALL * reach)


def candidates(evaluations: list[dict[str, float]], metric: Metric, kept: Collection[int]) -> list[int]:
    """List the last step, and then the best few `kept` steps whose evaluations ranked above it.

    Under limits those below it count too, since it may not meet them on other episodes.
    """
    steps = [int(row["step"]) for row in ranked(evaluations, metric)]
    last = int(evaluations[-1]["step"])
    most = _LIMITED_CANDIDATES
    if EXCESS not in evaluations[-1]:
        steps = steps[: steps.index(last)] if last in steps else []
        most = _EARLIER_CANDIDATES
    return [last, *[step for step in steps if step in kept and step != last][:most]]


def chosen(fresh: Mapping[int, Row], metric: Metric, last: int) -> int:
    """Pick the step that did best on `fresh` episodes, if it beats the `last` by more than noise."""
    best = max(fresh, key=lambda step: (metric.sign * fresh[step][metric.key], step), default=last)
    return best if last not in fresh or beats(fresh[best], fresh[last], metric) else last


def beats(one: Row, other: Row, metric: Metric) -> bool:
    """Tell whether `one` evaluation is the better by more than the standard error of their difference."""
    gain = metric.sign * (one[metric.key] - other[metric.key])
    return gain > math.hypot(standard_error(one, metric), standard_error(other, metric))


def start_warning(is_trained: bool, reason: str) -> str:
    """Say that a run delivers its policy of step 0, which `is_trained` if it came from elsewhere."""
    start = "the one that the run started from" if is_trained else "the untrained network"
    return f"{reason}, so the final policy is {start}."


def fall_warning(evaluations: list[dict[str, float]], metric: Metric, delivered: int) -> str:
    """Describe a fall, for a run that delivers the earlier checkpoint of the step `delivered`."""
    best = ranked(evaluations, metric)[0]
    latest = evaluations[-1]
    return (
        f"{FELL}: {metric.text(latest[metric.key])} at step {latest['step']:,}, after "
        f"{metric.text(best[metric.key])} at step {best['step']:,}. So the final policy is the checkpoint of "
        f"step {delivered:,}. A lower `lr` may keep training from falling."
    )
