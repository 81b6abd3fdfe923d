"""Rows of metrics, as JSON lines and as TensorBoard events. Both can be cut back to a checkpoint."""

from __future__ import annotations

import io
import json
import logging
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from marl.errors import RunError
from marl.files import atomic, write_error
from marl.store.folder import RunFolder

log = logging.getLogger("marl")


def read_rows(path: Path) -> list[dict[str, float]]:
    """The whole rows of a metrics file. A line that is still being written is left out."""
    rows = [_parsed(line) for line in _lines(path)]
    if None in rows:
        raise RunError(
            f"{path} is damaged: line {rows.index(None) + 1} is not a row of metrics. Remove that line, or "
            "restore the file."
        )
    return [row for row in rows if row]


def _lines(path: Path, size: int | None = None) -> list[bytes]:
    """The whole lines among the first `size` bytes of a file, if there is one."""
    return path.read_bytes()[:size].split(b"\n")[:-1] if path.exists() else []


def _parsed(line: bytes) -> dict[str, float] | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) and isinstance(row.get("step"), int) else None


def grouped_tag(key: str) -> str:
    """A metric's tag in TensorBoard, which shows the tags that share a first part together."""
    if key.startswith("eval_"):
        return f"eval/{key.removeprefix('eval_')}"
    if "second" in key:
        return f"time/{key}"
    if key.startswith(("return_", "length_", "info_", "episodes", "epsilon")):
        return f"rollout/{key}"
    return f"train/{key}"


class MetricsWriter:
    def __init__(self, folder: RunFolder) -> None:
        self._rows = folder.metrics_file
        # A run whose tags began without groups has a file of another name, and its curves go on unbroken.
        ungrouped = folder.tensorboard / "events.out.tfevents.0.marl-run"
        self._events = (
            ungrouped if ungrouped.exists() else folder.tensorboard / "events.out.tfevents.1.marl-run"
        )
        self._tag = str if ungrouped.exists() else grouped_tag

    def write(self, row: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        self._append(self._rows, json.dumps(row).encode() + b"\n")
        values = [
            Summary.Value(tag=self._tag(key), simple_value=value)
            for key, value in row.items()
            if key != "step"
        ]
        self._event(step=int(row["step"]), summary=Summary(value=values))

    def histograms(self, step: int, arrays: Mapping[str, np.ndarray]) -> None:
        from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary

        values = []
        for tag, array in arrays.items():
            x = array.astype(np.float64).ravel()
            counts, edges = np.histogram(x, bins=30)
            histogram = HistogramProto(
                min=x.min(),
                max=x.max(),
                num=x.size,
                sum=x.sum(),
                sum_squares=x @ x,
                bucket_limit=edges[1:],
                bucket=counts,
            )
            values.append(Summary.Value(tag=tag, histo=histogram))
        self._event(step=step, summary=Summary(value=values))

    def position(self) -> list[int]:
        """Make what was written durable, and say how much that is."""
        for path in (self._rows, self._events):
            self._append(path, b"", sync=True)
        return [path.stat().st_size for path in (self._rows, self._events)]

    def rewind(self, position: list[int], step: int) -> None:
        """Go back to a checkpoint's `position` and `step`. Damaged lines are dropped, with a warning."""
        lines = _lines(self._rows, position[0])
        rows = [_parsed(line) for line in lines]
        kept = b"".join(
            line + b"\n" for line, row in zip(lines, rows, strict=True) if row and row["step"] <= step
        )
        if None in rows:
            copy = shutil.copy(self._rows, f"{self._rows}.damaged")
            log.warning(
                f"{self._rows} is damaged at line {rows.index(None) + 1}. The run goes on, but rows are "
                f"missing. The file as it was is {copy}."
            )
        elif len(kept) != position[0]:
            log.warning(
                f"{self._rows} is not as the checkpoint left it. The run goes on, but rows are missing."
            )
        if self._rows.exists() and self._rows.stat().st_size != len(kept):
            with atomic(self._rows) as temporary:
                temporary.write_bytes(kept)
        if self._events.exists() and self._events.stat().st_size > position[1]:
            os.truncate(self._events, position[1])

    def _event(self, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        record = io.BytesIO()
        if not self._events.exists() or not self._events.stat().st_size:
            RecordWriter(record).write(
                Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString()
            )
        RecordWriter(record).write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._append(self._events, record.getvalue())

    @staticmethod
    def _append(path: Path, data: bytes, sync: bool = False) -> None:
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("ab") as file:
                file.write(data)
                if sync:
                    os.fsync(file.fileno())
        except OSError as error:
            raise write_error(path, error) from error
