"""Remove local paths from a file that is shared with others."""

from __future__ import annotations

import re
from pathlib import PureWindowsPath
from typing import Any

_ABSOLUTE = re.compile(r"(\w+: )?((?:/|~/|[A-Za-z]:[/\\]|\\\\).+)", re.DOTALL)  # it may follow a key


def portable(value: Any) -> Any:
    """Copy plain data, with each absolute path in it cut down to its last component."""
    if isinstance(value, dict):
        return {key: portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(portable(item) for item in value)
    if isinstance(value, str) and (found := _ABSOLUTE.fullmatch(value)):
        return (found[1] or "") + PureWindowsPath(found[2]).name  # which knows both kinds of slash
    return value
