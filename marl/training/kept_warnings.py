"""Keep every warning that a run gives in its `run.json`, from where sweeps, `status` and reports show it."""

from __future__ import annotations

import logging
import warnings
from contextlib import suppress
from typing import Any, Self

from marl.errors import InputError, RunError
from marl.store.folder import RunFolder

_LOGGERS = ("marl", "marl_envs")
_FOR_PROGRAMMERS = (
    DeprecationWarning,
    PendingDeprecationWarning,
    FutureWarning,
    ImportWarning,
    ResourceWarning,
)
_MOST = 100  # from one process, since an env may put a new number in each


class WarningKeeper:
    """Records warnings from our loggers and from Python. They are still shown as usual.

    A message that holds only for the moment is logged with `extra={"transient": True}`, and is not kept.
    """

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._folder: RunFolder | None = None

    def __enter__(self) -> Self:
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self._hear_log)
        with warnings.catch_warnings():
            pass  # makes Python forget what it has shown, which it would keep from a process's second run
        self._show = warnings.showwarning
        warnings.showwarning = self._hear_python
        return self

    def __exit__(self, *_: object) -> None:
        warnings.showwarning = self._show
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(self._hear_log)

    def keep_in(self, folder: RunFolder) -> None:
        """Write what was heard so far to this run, and the rest as it comes."""
        self._folder = folder
        folder.keep_warnings(self._texts)

    def _hear_log(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and not getattr(record, "transient", False):
            self._add(record.getMessage())
        return True

    def _hear_python(self, message: Warning | str, category: type[Warning], *more: Any, **named: Any) -> None:
        if not issubclass(category, _FOR_PROGRAMMERS):
            self._add(str(message))
        self._show(message, category, *more, **named)

    def _add(self, text: str) -> None:
        text = " ".join(text.splitlines())
        if text in self._texts or len(self._texts) >= _MOST:
            return
        self._texts.append(text)
        if self._folder:
            with suppress(InputError, RunError):  # a full disk is reported by the next checkpoint
                self._folder.keep_warnings([text])
