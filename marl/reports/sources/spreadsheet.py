"""Read other people's results from a CSV file, one evaluation a row."""

from __future__ import annotations

import math
import re
from pathlib import Path

from marl.config.csv_file import read_columns
from marl.config.metric import short_name
from marl.errors import InputError
from marl.reports.records import CSV, Record, as_series

UNNAMED = "value"
"""The name of the metric in a file with no `metric` column, until a report gives it its own."""
_COLUMNS = {"method": str, "task": str, "seed": str, "step": int, "value": float, "metric": str}

Curves = dict[str, dict[int, float]]  # by metric, then by step


def read_results(path: Path) -> list[Record]:
    """Give a record for each method, task and seed in the file."""
    runs: dict[tuple[str, str, int | str], Curves] = {}
    spellings: dict[str, str] = {}  # a name in another case is the same name
    for number, row in read_columns(path, _COLUMNS, optional=["metric"]):
        names = (" ".join(row[column].split()) for column in ("method", "task"))
        method, task = (spellings.setdefault(name.casefold(), name) for name in names)
        curves = runs.setdefault((method, task, _seed(row["seed"])), {})
        curve = curves.setdefault(short_name(row.get("metric", UNNAMED)), {})
        if row["step"] < 0:
            raise InputError(f"{path}: row {number} has the step {row['step']}. Steps count from 0.")
        if curve.setdefault(row["step"], row["value"]) != row["value"]:
            raise InputError(
                f"{path}: row {number} gives {method} on {task}, seed {row['seed']}, a second "
                f"value at step {row['step']:,}. Keep one, or tell them apart in a `metric` column."
            )
    if not runs:
        raise InputError(f"{path} has no rows below its header. Add one for each evaluation.")
    records = []
    for (method, task, seed), curves in runs.items():
        series = {
            name: as_series([(step, math.nan, curve[step]) for step in sorted(curve)])
            for name, curve in curves.items()
        }
        settings = {"algo": method, "eval_env": task}
        records.append(Record(settings, "", seed, "finished", series, label=method, origin=CSV))
    return records


def _seed(text: str) -> int | str:
    """Read a seed, which may be a name. A spreadsheet may show 1 as 1.0."""
    number = re.fullmatch(r"([0-9]{1,30})([.,]0{1,2})?", text)
    return int(number[1]) if number else text
