"""A copy of a run's metrics in Weights & Biases. Its failures are warnings."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from marl.config.common import Config
from marl.errors import one_line
from marl.store.folder import RunFolder
from marl.store.metrics import read_rows
from marl.training.callbacks import Callback

log = logging.getLogger("marl")

_SECONDS_TO_FINISH = 60


@contextmanager
def wandb_logger(config: Config, folder: RunFolder) -> Iterator[list[Callback]]:
    """The callback that sends rows, if the config asks for one. The metrics must be rewound already."""
    if not config.wandb_project:
        yield []
        return
    logger, status = _Logger(), 1
    try:
        logger.open(config, folder)
        yield [logger.send]
        status = 0
    finally:
        logger.close(status)


class _Logger:
    """W&B's own step is a row's number in `metrics.jsonl`, so a resumed run knows what is left to send."""

    def __init__(self) -> None:
        self._run: Any = None
        self._row = self._first_new = 0
        self._broken = False

    def open(self, config: Config, folder: RunFolder) -> None:
        if "wandb_id" not in folder.record():
            folder.note(wandb_id=secrets.token_hex(8))
        with self._guarded():
            import wandb

            offline = wandb.setup().settings.mode in ("offline", "dryrun")
            self._run = wandb.init(
                project=config.wandb_project,
                id=folder.record()["wandb_id"],
                dir=folder.path,
                config=config.model_dump(mode="json"),
                allow_val_change=True,  # `resume --steps` changes the total
                resume=None if offline else "allow",
                reinit="create_new",  # the calling program may have a W&B run of its own
                settings=wandb.Settings(console="off", quiet=True, finish_timeout=_SECONDS_TO_FINISH),
            )
            self._run.define_metric("*", step_metric="step")
            self._first_new = self._run.step
            for row in read_rows(folder.metrics_file):
                self.send(row)

    def send(self, row: dict[str, float]) -> None:
        if not self._broken and self._row >= self._first_new:
            with self._guarded():
                self._run.log(row, step=self._row, commit=True)
        self._row += 1

    def close(self, status: int) -> None:
        if self._run is not None:
            with self._guarded():
                self._run.finish(exit_code=status)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._broken = True
            log.warning(f"Weights & Biases failed ({one_line(error)}). The metrics stay in metrics.jsonl.")
