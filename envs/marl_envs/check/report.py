"""The report that `check_env` returns."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from marl_envs.metrics import SUMMED, reduction
from marl_envs.parts import part_shapes
from marl_envs.spec import TeamSpec


class Problem(NamedTuple):
    """One finding: whether it would stop or spoil a training run, what was seen, and what to do."""

    severity: Literal["error", "warning"]
    what: str
    remedy: str


@dataclass
class Report:
    """What `check_env` found. Figures are None where no episode ended or no step was made.

    Attributes:
        kind: The interface that the env was recognised by.
        summed: The names of the metrics that are sums over an episode. Any other is its last step's.
        observation_spaces: Each agent's own space as text; empty for a batched env. Likewise for actions.
        masks: Where legal actions come from: "observation", "info", "action_masks()", "env",
            a feed's "padding" or "none".
        episodes: How many random episodes ended. Lengths, returns and metrics are over those.
        metric_counts: How many of them reported each metric.
        steps_per_second: Of one env in this process, translation included.
        repeats: Whether a seed and the same actions give the same episode.
        local_rewards: Whether the agents' rewards differ in most steps that have any.
    """

    env: str
    kind: str
    spec: TeamSpec
    team_reward: str
    summed: tuple[str, ...] = SUMMED
    observation_spaces: dict[str, str] = field(default_factory=dict)
    action_spaces: dict[str, str] = field(default_factory=dict)
    masks: str = "none"
    episodes: int = 0
    length_mean: float | None = None
    length_max: int | None = None
    return_mean: float | None = None
    return_std: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    metric_counts: dict[str, int] = field(default_factory=dict)
    steps_per_second: float | None = None
    repeats: bool | None = None
    local_rewards: bool = False
    problems: list[Problem] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no problem is an error."""
        return all(problem.severity != "error" for problem in self.problems)

    def warn(self, what: str, remedy: str) -> None:
        """Add a problem that does not stop a training run."""
        self.problems.append(Problem("warning", what, remedy))

    def error(self, what: str, remedy: str) -> None:
        """Add a problem that would stop a training run, or make its results wrong."""
        self.problems.append(Problem("error", what, remedy))

    def to_json(self) -> dict[str, Any]:
        """Convert the report to plain data, for `check-env --json`."""
        return {
            **{f.name: getattr(self, f.name) for f in fields(self)},
            "agents": list(self.spec.agents),
            "parts": part_shapes(self.spec),
            "reductions": {name: reduction(name, self.summed) for name in self.metrics},
            "state_source": self.spec.state_source,
            "spec": {key: value for key, value in self.spec.to_json().items() if key != "native"},
            "problems": [problem._asdict() for problem in self.problems],
            "ok": self.ok,
        }
