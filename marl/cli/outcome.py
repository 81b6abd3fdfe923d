"""The closing lines of `train` and `resume`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl import Run
    from marl.config.metric import Metric


def print_outcome(run: Run) -> None:
    """Print the last evaluation, which checkpoint the run delivers, its warnings and its files."""
    from marl.config.metric import Metric
    from marl.config.yaml_file import read_mapping
    from marl.store.folder import RunFolder

    folder = RunFolder(run.path)
    rows = run.metrics()
    path = Path(os.path.relpath(run.path)) if run.path.is_relative_to(Path.cwd()) else run.path
    metric = Metric.parse(read_mapping(folder.config_file).values.get("metric"))
    if rows and "eval_return_mean" in rows[-1]:
        lines = _evaluation_lines(rows[-1], metric)
    else:
        lines = [
            f"Trained without evaluation. Score it with: marl-run eval {shlex.quote(str(path))} --env ENV"
        ]
    lines += final_lines(folder.record().get("final", {}), max(run.checkpoints, default=0), metric)
    lines += [f"Warning: {text}" for text in folder.warnings]
    print(*lines, f"Run:   {path}", f"Curve: {path / 'curve.png'}", sep="\n")


def _evaluation_lines(row: dict[str, float], metric: Metric) -> list[str]:
    from marl.config.metric import RETURN, number_text, shown_metrics

    spread = round(row["eval_return_std"], 10)
    lines = [
        f"Greedy team return after {row['step']:,} steps: {number_text(row['eval_return_mean'])} "
        f"(standard deviation {number_text(spread, 3)} over {row['eval_episodes']} episodes)"
    ]
    others = [shown for shown in shown_metrics(metric, row) if shown.name != RETURN]
    return lines + [f"Greedy {x.text(row[x.key])} over {row['eval_episodes']} episodes" for x in others]


def final_lines(final: dict[str, Any], last_step: int, metric: Metric) -> list[str]:
    """Say which checkpoint is the final policy and, if several were scored, how each did."""
    if final.get("step") in (None, last_step):
        lines = [f"Final policy: the last checkpoint, of step {last_step:,}."]
    else:
        lines = [f"Final policy: the checkpoint of step {final['step']:,}, and not the last one."]
    for step, value in final.get("scores", {}).items():
        lines.append(f"  step {int(step):,}: {metric.text(value)} over {final['episodes']} fresh episodes")
    return lines
