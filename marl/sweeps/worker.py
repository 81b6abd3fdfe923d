"""What a sweep has done in other processes: checking settings against their envs, and training one run."""

from __future__ import annotations

import time
from typing import Any

from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl.errors import EnvError, InputError
from marl.runs import api, planning
from marl.runs.callbacks import Callback
from marl.runs.folder import RunFolder
from marl.sweeps.pruning import pruner

DONE = ("finished", "stopped")
_SECONDS_FOR_LOCK = 20


def check(out: str, candidates: list[tuple[str, dict[str, Any]]]) -> None:
    """Refuse what `train` would refuse before it builds networks. A user's files may load TensorFlow."""
    for label, settings in candidates:
        try:
            config = parse_config(Document(settings))
            planning.check_room(config, planning.plan(config), RunFolder(out))
            if config.init_from:
                planning.initial_weights(config.init_from)
        except (InputError, EnvError) as error:
            raise InputError(f"With {label}: {error}" if label else str(error)) from None


def train(
    out: str, settings: dict[str, Any], rivals: list[list[tuple[int, float]]], watch: Callback | None = None
) -> None:
    """Start or resume a run. It is pruned if it falls behind the curves in `rivals`."""
    run = RunFolder(out)
    _await_lock(run)
    callbacks = [pruner(run, [dict(curve) for curve in rivals])] if rivals else []
    callbacks += [watch] if watch else []
    if not run.exists():
        api.start(Document(settings), out, True, callbacks)
    elif run.status not in DONE:
        api.resume(out, callbacks=callbacks)


def _await_lock(run: RunFolder) -> None:
    """The worker of a sweep that was just killed may need a moment to notice."""
    deadline = time.monotonic() + _SECONDS_FOR_LOCK
    while run.path.is_dir() and time.monotonic() < deadline:
        try:
            with run.locked():
                return
        except InputError:
            time.sleep(0.2)
