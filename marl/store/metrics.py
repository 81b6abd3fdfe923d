"""Rows of metrics, as JSON lines and as TensorBoard events. Both can go back to a checkpoint."""

from __future__ import annotations

import json
import logging
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from marl.config.tasks import TASK
from marl.errors import RunError, one_line
from marl.files import atomic, write_error

log = logging.getLogger("marl")


def read_rows(path: Path) -> list[dict[str, float]]:
    """Read the rows of a metrics file. A line that is still being written is left out."""
    rows = [_parsed(line) for line in _lines(path)]
    if None in rows:
        raise RunError(
            f"{path} is damaged: line {rows.index(None) + 1} is not a row of metrics. Remove that line, or "
            "restore the file."
        )
    return [row for row in rows if row]


def _lines(path: Path, size: int | None = None) -> list[bytes]:
    """Read the complete lines in the first `size` bytes of a file. A missing file has none."""
    return path.read_bytes()[:size].split(b"\n")[:-1] if path.exists() else []


def _parsed(line: bytes) -> dict[str, float] | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) and isinstance(row.get("step"), int) else None


def grouped_tag(key: str) -> str:
    """Prefix a metric's key with a group, such as `eval/`, under which TensorBoard shows it."""
    if key.startswith(TASK):
        return key
    if key.startswith("eval_"):
        return f"eval/{key.removeprefix('eval_')}"
    if "second" in key:
        return f"time/{key}"
    if key.startswith(("return_", "length_", "info_", "episodes", "epsilon")):
        return f"rollout/{key}"
    return f"train/{key}"


class MetricsWriter:
    """Appends rows to a run's `metrics.jsonl`, and while `recording` to TensorBoard too."""

    def __init__(self, rows: Path, tensorboard: Path) -> None:
        self._rows = rows
        self._tensorboard = tensorboard
        self._events: Any = None
        self._first_step = 0

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Open a new file of events. TensorBoard drops what earlier files hold after the checkpoint."""
        from tensorboard.compat.proto.event_pb2 import SessionLog
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        with self._writing_events():
            self._events = EventFileWriter(str(self._tensorboard), max_queue_size=1000, flush_secs=2)
        try:
            self._event(self._first_step, session_log=SessionLog(status=SessionLog.START))
            yield
        finally:
            with suppress(RunError), self._writing_events():  # it must not hide why the run ended
                self._events.close()

    def write(self, row: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        self._append(json.dumps(row).encode() + b"\n")
        summary = Summary()
        for key, value in row.items():
            if key != "step":
                summary.value.add(tag=grouped_tag(key), simple_value=value)
        self._event(int(row["step"]), summary=summary)

    def histograms(self, step: int, arrays: Mapping[str, np.ndarray]) -> None:
        from tensorboard.plugins.histogram.summary_v2 import histogram_pb

        for tag, array in arrays.items():
            self._event(step, summary=histogram_pb(tag, array))

    def position(self) -> int:
        """Flush the rows to disk, and return their size in bytes."""
        self._append(b"", sync=True)
        return self._rows.stat().st_size

    def rewind(self, position: int, step: int) -> None:
        """Go back to a checkpoint's `position` and `step`. Damaged lines are dropped, with a warning."""
        self._first_step = step + 1 if position else 0
        lines = _lines(self._rows, position)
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
        elif len(kept) != position:
            log.warning(
                f"{self._rows} is not as the checkpoint left it. The run goes on, but rows are missing."
            )
        if self._rows.exists() and self._rows.stat().st_size != len(kept):
            with atomic(self._rows) as temporary:
                temporary.write_bytes(kept)

    def _event(self, step: int, **content: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        with self._writing_events():
            self._events.add_event(Event(wall_time=time.time(), step=step, **content))

    @contextmanager
    def _writing_events(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the writer raises TensorFlow's errors, and not OSError
            raise write_error(self._tensorboard, OSError(one_line(error))) from error

    def _append(self, data: bytes, sync: bool = False) -> None:
        try:
            with self._rows.open("ab") as file:
                file.write(data)
                if sync:
                    os.fsync(file.fileno())
        except OSError as error:
            raise write_error(self._rows, error) from error
