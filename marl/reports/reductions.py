"""Whether a number from an env's `info` is an episode's sum or its last step's. The two are never pooled."""

from __future__ import annotations

from dataclasses import dataclass

from marl.config.metric import Metric

SUM = "episode sum"
LAST = "last step"


@dataclass(frozen=True)
class ReportedMetric(Metric):
    """The metric of a report. If it comes from `info`, its title says how an episode was reduced to it."""

    reduction: str = ""

    @property
    def title(self) -> str:
        plain = super().title
        return f"{plain} ({self.reduction})" if self.reduction and not self.is_win_rate else plain
