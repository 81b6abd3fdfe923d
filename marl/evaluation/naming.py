"""How a policy's name picks one of a run's checkpoints."""

from __future__ import annotations

import re
from pathlib import Path

from marl.errors import InputError

FINAL = "final"
Checkpoint = str | int  # "final", "last", "best" or a step


def split_step(source: str | Path) -> tuple[Path, int | None]:
    """Split `RUN@STEP` into path and step. The step is None for other names, and for a path that exists."""
    path = Path(source).expanduser()
    found = re.fullmatch(r"(.+)@(\d[\d,_]*)", str(path))
    if not found or path.exists():
        return path, None
    return Path(found[1]), int(re.sub(r"\D", "", found[2]))


def located(source: str | Path, checkpoint: Checkpoint = FINAL) -> tuple[Path, Checkpoint]:
    """Resolve a policy's path, and the checkpoint that its name or `checkpoint` asks for."""
    path, step = split_step(source)
    if step is None:
        return path, checkpoint
    if str(checkpoint) not in (FINAL, str(step)):
        raise InputError(f"{source} names a checkpoint, and so does --checkpoint {checkpoint}. Keep one.")
    return path, step
