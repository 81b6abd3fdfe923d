"""What counts as the score: the return, or another number that runs log."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from marl_envs.metrics import SUMMED, reduction_text

RETURN = "return"
WIN_RATE = "battle_won"
CPU_SECONDS = "cpu_seconds"  # of the trainer's process, in each evaluation's row
GAIN = "eval_gain"  # in return, over the baseline on the same episodes
EXCESS = (
    "eval_over_limits"  # the largest share of a limit by which an evaluation is over it; 0 if all are met
)
_INFO = "eval_info_"
_KEYS = {RETURN: "eval_return_mean", "length": "eval_length_mean"}
_TITLES = {
    RETURN: "return",
    "length": "episode length",
    WIN_RATE: "win rate",
    "return_mean": "training return",
    f"info_{WIN_RATE}": "training win rate",
}


def short_name(key: str) -> str:
    """Shorten a key of `metrics.jsonl`: `eval_return_mean` to `return`, and `eval_info_x` to `x`."""
    for name, own_key in _KEYS.items():
        if key == own_key:
            return name
    name = key.removeprefix(_INFO)
    return key if name in _KEYS else name


def number_text(value: float, digits: int = 4, sign: str = "") -> str:
    """Round to `digits` significant ones, but keep every whole unit, as in -29,204."""
    rounded = round(value, 0) if abs(value) >= 10**digits else float(f"{value:.{digits}g}")
    return f"{rounded:{sign},.15g}"


@dataclass(frozen=True)
class Metric:
    """A logged number by its short name. `sign` is −1 where less is better."""

    name: str = RETURN
    sign: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Metric:
        """Parse a metric's name, such as `battle_won` or `-collisions`. None means the return."""
        text = (text or RETURN).strip()
        return cls(short_name(text.removeprefix("-")), -1 if text.startswith("-") else 1)

    def __str__(self) -> str:
        return self.name if self.sign > 0 else f"-{self.name}"

    @property
    def key(self) -> str:
        """Its key in an evaluation's row of `metrics.jsonl`."""
        return self.name if self.name.startswith("eval_") else _KEYS.get(self.name, _INFO + self.name)

    @property
    def title(self) -> str:
        """Its name within a sentence."""
        return _TITLES.get(self.name, self.name)

    @property
    def is_win_rate(self) -> bool:
        return self.name.removeprefix("info_") == WIN_RATE

    def text(self, value: float, summed: Collection[str] = SUMMED) -> str:
        """Format a value with its title, such as `win rate 85%` or `cost 9 (sum over the episode)`."""
        if self.is_win_rate:
            return f"{self.title} {value:.0%}"
        text = f"{self.title} {number_text(value)}"
        if self.name in _TITLES or self.name.startswith("eval_"):
            return text
        return f"{text} ({reduction_text(self.name, summed)})"

    def score(self, row: Mapping[str, float]) -> float | None:
        """Read the metric from a row, signed so that more is better. Return None if the row lacks it."""
        return self.sign * row[self.key] if self.key in row else None


def shown_metrics(metric: Metric, row: Mapping[str, float]) -> list[Metric]:
    """List the metrics to show for an evaluation: the score, then the return and any win rate."""
    others = [Metric(name) for name in (RETURN, WIN_RATE) if name != metric.name]
    return [shown for shown in (metric, *others) if shown.key in row]


def evaluation_text(metric: Metric, row: Mapping[str, float], summed: Collection[str] = SUMMED) -> str:
    """Summarise an evaluation in a few words, such as `win rate 85%, return 1.8`."""
    return ", ".join(shown.text(row[shown.key], summed) for shown in shown_metrics(metric, row))
