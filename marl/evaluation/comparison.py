"""What `compare` finds: a policy and its rival on the same episodes, in each scenario."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from marl.evaluation.naming import FINAL, Checkpoint
from marl.evaluation.summary import Evaluation
from marl.evaluation.verdict import Gain, LimitCheck, Verdict, check_limit, combined, paired_gain


@dataclass(frozen=True)
class Side:
    """One policy's episodes: their `scores`, and each one's length and the env's numbers for it."""

    scores: Evaluation
    lengths: tuple[int, ...]
    metrics: tuple[Mapping[str, float], ...]


@dataclass(frozen=True)
class Scenario:
    """A policy and its rival in an env with these `env_args`.

    Attributes:
        seeds: For each episode, the `--seed` with which `eval` plays it first.
        replay: The start of a command that replays an episode, up to that `--seed`.
    """

    name: str
    env_args: dict[str, Any]
    seeds: tuple[int, ...]
    policy: Side
    against: Side
    replay: tuple[str, ...]

    @cached_property
    def paired(self) -> Gain:
        """The check that the policy is no worse."""
        return paired_gain(self.policy.scores.returns, self.against.scores.returns)

    @cached_property
    def limits(self) -> dict[str, LimitCheck]:
        """The check of each limit, by its name."""
        return limit_checks(self.policy.scores)

    @property
    def gain(self) -> float:
        """The policy's mean return less its rival's."""
        return self.paired.mean

    @property
    def interval(self) -> tuple[float, float] | None:
        """The gain's 95% interval, which takes two episodes."""
        return (self.paired.low, self.paired.high) if len(self.seeds) > 1 else None

    @property
    def costs(self) -> dict[str, dict[str, Any]]:
        """The policy's `Evaluation.costs`, with each limit's `interval` and `verdict`."""
        costs = {name: dict(cost) for name, cost in self.policy.scores.costs.items()}
        for name, check in self.limits.items():
            costs[name]["interval"] = (check.low, check.high) if len(self.seeds) > 1 else None
            costs[name]["verdict"] = check.verdict
        return costs

    @property
    def verdict(self) -> Verdict:
        """Whether the policy is shown to be no worse, and to keep every limit."""
        return combined([self.paired.verdict, *(check.verdict for check in self.limits.values())])

    def to_json(self) -> dict[str, Any]:
        shown = ("return_mean", "info", "costs")
        return {
            "verdict": self.verdict,
            "gain": self.gain,
            "interval": self.interval,
            "better": self.paired.better,
            "worse": self.paired.worse,
            "episodes": len(self.seeds),
            "return_mean": self.policy.scores.return_mean,
            "info": self.policy.scores.info,
            "costs": self.costs,
            "against": {key: getattr(self.against.scores, key) for key in shown},
        }


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes:
        policy: The name of the policy, as `against` is that of its rival.
        env: The name of the env, and any arguments that were changed for all scenarios.
        checkpoint: Which of the policy's checkpoints played.
        page: The file `comparison.html`, if one was written.
    """

    policy: str
    against: str
    env: str
    scenarios: dict[str, Scenario]
    checkpoint: Checkpoint = FINAL
    page: Path | None = None

    @property
    def verdict(self) -> Verdict:
        """The verdict over all scenarios, which is "pass" only if each one's is."""
        return combined(scenario.verdict for scenario in self.scenarios.values())

    def to_json(self) -> dict[str, Any]:
        """Give what `compare --json` prints."""
        scenarios = {name: scenario.to_json() for name, scenario in self.scenarios.items()}
        return {"verdict": self.verdict, "scenarios": scenarios}


def limit_checks(scores: Evaluation) -> dict[str, LimitCheck]:
    """Check each limit of an evaluation."""
    limited = {name: cost for name, cost in scores.costs.items() if "limit" in cost}
    return {name: check_limit(scores.sums[name], x["limit"], x.get("share")) for name, x in limited.items()}
