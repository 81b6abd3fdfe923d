"""How far a run or a sweep has got, and whether anything is still training it."""

from __future__ import annotations

import io
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from marl.config.constraints import goal_texts
from marl.config.metric import EXCESS, Metric, evaluation_text
from marl.config.yaml_file import read_mapping
from marl.errors import InputError, RunError
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl.store.metrics import read_rows
from marl.sweeps.folder import Cell, SweepFolder

_UNDER_WAY = ("starting", "running")
_RESUMABLE = ("dead", "interrupted", "failed")


@dataclass
class RunStatus:
    """The state of one run. The fields are the keys of `status --json`."""

    path: str
    status: str
    """That of run.json, or `dead` if a run is under way by its record and no process holds it."""
    alive: bool | None = False
    """None where the file system has no locks."""
    step: int = 0
    steps: int | None = None
    checkpoint_step: int | None = None
    idle_seconds: int | None = None
    """Since it last wrote a row of metrics."""
    metric: str = "return"
    evaluation: dict[str, float] = field(default_factory=dict)
    """The latest evaluation's row."""
    summed: list[str] = field(default_factory=list)
    """The numbers in `info` that are sums over an episode. The others are its last step's."""
    final_step: int | None = None
    """The checkpoint that the run delivers."""
    warnings: list[str] = field(default_factory=list)

    @property
    def progress(self) -> str:
        return f"{self.step:,}/{self.steps:,}" if self.steps else ""

    @property
    def scores(self) -> str:
        row = self.evaluation
        texts = [evaluation_text(Metric.parse(self.metric), row, self.summed), *goal_texts(row, {})]
        return ", ".join(texts + ["over a limit"] * bool(row.get(EXCESS)))


def status(path: Path) -> tuple[dict[str, Any], str]:
    """Read the state of the run or the sweep in `path`, as data and as text. Nothing is written."""
    path = path.expanduser()
    if (path / "sweep.json").is_file():
        return _sweep_status(SweepFolder(path))
    if not RunFolder(path).exists() and not RunFolder(path).is_held():
        problem = "has no run.json and no sweep.json" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the folder that `train` or `sweep` wrote.")
    run = run_status(RunFolder(path))
    return asdict(run), _run_text(run)


def run_status(folder: RunFolder) -> RunStatus:
    """Read the state of a run, which may be writing its files at this moment."""
    was_held = folder.is_held()
    if not folder.exists():
        return RunStatus(str(folder.path), "starting" if was_held else "waiting", was_held)
    record = folder.record()
    config = read_mapping(folder.config_file).values
    alive = was_held or folder.is_held()  # asked on both sides, so that a start or an end is no death
    state = str(record.get("status"))
    if state in _UNDER_WAY and alive is False:
        state = "dead"
    elif state in _RESUMABLE and alive:
        state = "starting"
    rows = read_rows(folder.metrics_file)
    last_step = Checkpoints(folder.checkpoints).last_step()
    final_step = record.get("final", {}).get("step")
    return RunStatus(
        str(folder.path),
        state,
        alive,
        step=int(rows[-1]["step"]) if rows else 0,
        steps=config.get("steps"),
        checkpoint_step=last_step,
        idle_seconds=max(0, round(time.time() - folder.metrics_file.stat().st_mtime)) if rows else None,
        metric=str(Metric.parse(config.get("metric"))),
        evaluation=next((row for row in reversed(rows) if "eval_return_mean" in row), {}),
        summed=list(record.get("summed", {})),
        final_step=last_step if final_step is None else final_step,
        warnings=record.get("warnings", []),
    )


def _run_text(run: RunStatus) -> str:
    lines = [f"{run.path}: {run.status}{' (no process is training it)' if run.status == 'dead' else ''}"]
    if run.steps:
        idle = "" if run.idle_seconds is None else f", written {timedelta(seconds=run.idle_seconds)} ago"
        lines.append(f"Step:       {run.step:,} of {run.steps:,} ({run.step / run.steps:.0%}){idle}")
    if run.evaluation:
        lines.append(f"Evaluation: {run.scores} at step {run.evaluation['step']:,}")
    if run.checkpoint_step is not None:
        lines.append(f"Checkpoint: step {run.checkpoint_step:,}")
    if run.final_step != run.checkpoint_step:
        lines.append(f"Final:      step {run.final_step:,}")
    lines += [f"Warning:    {warning}" for warning in run.warnings]
    if run.status in _RESUMABLE:
        lines.append(f"Go on with: {RunFolder(run.path).resume_command}")
    return "\n".join(lines)


def _sweep_status(folder: SweepFolder) -> tuple[dict[str, Any], str]:
    cells = folder.recorded
    runs = [_cell_status(folder, cell) for cell in cells]
    indices = [i if cell.planned and not folder.search else None for i, cell in enumerate(cells)]
    counts = Counter(run.status for run in runs)
    table = [
        ["" if index is None else str(index), cell.path, run.status, run.progress, run.scores]
        for index, cell, run in zip(indices, cells, runs, strict=True)
    ]
    lines = [*columns(table), f"Runs in {folder.path}: {tally(counts)}."]
    for warning, count in Counter(warning for run in runs for warning in run.warnings).items():
        lines.append(f"Warning from {count} of them: {warning}")
    left = [i for i, run in zip(indices, runs, strict=True) if i is not None and run.status in _RESUMABLE]
    if left:
        lines.append(f"To go on, give the sweep's command again, or --index for: {','.join(map(str, left))}")
    listed = [
        {"index": index, "seed": cell.seed} | asdict(run)
        for index, cell, run in zip(indices, cells, runs, strict=True)
    ]
    return {"path": str(folder.path), "counts": dict(counts), "runs": listed}, "\n".join(lines)


def _cell_status(folder: SweepFolder, cell: Cell) -> RunStatus:
    """Read a cell's status. A damaged run is reported as such, so that it does not hide the others."""
    try:
        return run_status(folder.run(cell))
    except (InputError, RunError) as error:
        return RunStatus(str(folder.run(cell).path), "damaged", warnings=[str(error)])


def columns(rows: list[list[str]]) -> list[str]:
    """Format the rows as aligned lines. Empty columns are left out, and no line is wrapped."""
    table = Table.grid(padding=(0, 2))
    filled = [column for column in zip(*rows, strict=True) if any(column)]
    for row in zip(*filled, strict=True):
        table.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def tally(counts: dict[str, int]) -> str:
    """Put counts into words, such as `3 finished, 1 failed`."""
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)
