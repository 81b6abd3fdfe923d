"""A copy of a run's metrics in Weights & Biases. Its failures are warnings."""

from __future__ import annotations

import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from marl.config.common import Config
from marl.config.tasks import holds_arguments
from marl.errors import one_line
from marl.store.folder import RunFolder
from marl.store.metrics import read_rows
from marl.training.callbacks import Callback

log = logging.getLogger("marl")

_SECONDS_TO_FINISH = 60
# Left to itself, W&B also sends the git remote and diff, the code, the command, the host and its packages.
_ONLY_CONFIG_AND_ROWS: dict[str, Any] = {
    "console": "off",
    "host": "",
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "disable_job_creation": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
_SECRET_NAME = re.compile(
    r"key|token|secret|passw|passphrase|pwd|auth|credential|cookie|signature|licen[cs]e|dsn"
    r"|(?<![a-z])(pass|pw|creds?)(?![a-z])",
    re.I,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@"  # a URL with a user
    r"|(key|token|secret|passw\w*|pwd|auth|sig\w*)[\"']?\s*[=:]"  # a query or a connection string
    r"|^(bearer|basic) |-----BEGIN"
    r"|(?=[a-z+]*\d)(?=[\d+]*[a-z])[a-z\d+]{20,}",  # a long run of letters and digits
    re.I,
)
HIDDEN = "(hidden)"


@contextmanager
def wandb_logger(config: Config, folder: RunFolder) -> Iterator[list[Callback]]:
    """Yield a list with the callback that sends rows to W&B, or an empty one if the config asks for none.

    The metrics must be rewound already.
    """
    if not config.wandb_project:
        yield []
        return
    logger = _Logger()
    status = 1
    try:
        logger.open(config, folder)
        yield [logger.send]
        status = 0
    finally:
        logger.close(status)


def shared_settings(config: Config) -> dict[str, Any]:
    """Prepare the settings for W&B: hide arguments that look like secrets, and cut paths to file names."""
    return {
        key: _shared(value, holds_arguments(key)) for key, value in config.model_dump(mode="json").items()
    }


def _shared(value: Any, is_argument: bool) -> Any:
    if isinstance(value, dict):
        return {
            name: HIDDEN if is_argument and _is_secret(name, item) else _shared(item, is_argument)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_shared(item, is_argument) for item in value]
    if not isinstance(value, str):
        return value
    text = Path(value).name if Path(value).is_absolute() else value
    return HIDDEN if is_argument and _SECRET_VALUE.search(text) else text


def _is_secret(name: str, value: Any) -> bool:
    """Guess from its name whether an argument is a secret. A small number or a switch is never one."""
    is_harmless = value is None or (isinstance(value, int | float) and abs(value) < 1000)
    return bool(_SECRET_NAME.search(name)) and not is_harmless


class _Logger:
    """Sends rows to W&B. Its step is the row's number in `metrics.jsonl`, so a resume knows what is left."""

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
                config=shared_settings(config),
                allow_val_change=True,  # `resume --steps` changes the total
                resume=None if offline else "allow",
                reinit="create_new",  # the calling program may have a W&B run of its own
                settings=wandb.Settings(
                    quiet=True, finish_timeout=_SECONDS_TO_FINISH, **_ONLY_CONFIG_AND_ROWS
                ),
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
