"""Read results in marl-eval's layout: environment, task, method, run, evaluation."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from marl.config.metric import RETURN, WIN_RATE
from marl.reports.records import MARL_EVAL, Record, as_series

_NAMES = {
    "episode_return": RETURN,
    "mean_episode_return": RETURN,
    "episode_length": "length",
    "mean_episode_length": "length",
    "win_rate": WIN_RATE,
}
_LEVELS_ABOVE_EVALUATION = 5


def has_layout(data: Any, levels: int = _LEVELS_ABOVE_EVALUATION) -> bool:
    """Tell whether `data` holds an evaluation where marl-eval expects one."""
    if not isinstance(data, dict):
        return False
    if levels == 0:
        return "step_count" in data
    return any(has_layout(inner, levels - 1) for inner in data.values())


def read_results(data: dict[str, Any]) -> list[Record]:
    """Give a record for each run. A task is named `environment/task`."""
    found: dict[tuple[str, str, int | str], Record] = {}
    for environment, tasks in data.items():
        is_ours = re.fullmatch(r"comparison_\d+", environment)
        records = [
            _record(task if is_ours else f"{environment}/{task}", method, name, run)
            for task, methods in tasks.items()
            for method, runs in methods.items()
            for name, run in runs.items()
        ]
        _percent_to_fractions([record.series[WIN_RATE] for record in records if WIN_RATE in record.series])
        for record in records:
            # Our file repeats a run in each of its comparisons, which may have cut some evaluations.
            key = (record.settings["eval_env"], record.label, record.seed)
            if key not in found or len(record.evaluations) > len(found[key].evaluations):
                found[key] = record
    return list(found.values())


def _record(task: str, method: str, name: str, run: dict[str, Any]) -> Record:
    # `absolute_metrics` scores the best policy again, and so is no point of the curve.
    evaluations = [entry for key, entry in run.items() if key != "absolute_metrics"]
    rows: dict[str, list[tuple[float, float, float]]] = {}
    for entry in sorted(evaluations, key=lambda entry: _mean(entry["step_count"])):
        means = {key: _mean(values) for key, values in entry.items()}
        step = means.pop("step_count")
        seconds = means.pop("elapsed_time", math.nan)
        for key, value in means.items():
            rows.setdefault(key, []).append((step, seconds, value))
    series: dict[str, np.ndarray] = {}
    for key in sorted(rows):
        ours = _NAMES.get(key, key)
        series[key if ours in rows or ours in series else ours] = as_series(rows[key])
    number = re.fullmatch(r"(?:run|seed)_([0-9]{1,30})", name)
    seed = int(number[1]) if number else name
    settings = {"algo": method, "eval_env": task}
    return Record(settings, "", seed, "finished", series, label=method, origin=MARL_EVAL)


def _mean(values: Any) -> float:
    """Average an evaluation's episodes. Some writers give the mean alone, without a list."""
    episodes = np.array(values, float)
    return float(episodes.mean()) if episodes.size else math.nan


def _percent_to_fractions(win_rates: list[np.ndarray]) -> None:
    """Divide one environment's win rates by 100, in place, if any of them is above 1."""
    if any((table[:, 2] > 1).any() for table in win_rates):
        for table in win_rates:
            table[:, 2] /= 100
