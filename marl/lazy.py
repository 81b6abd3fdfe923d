"""Public packages whose names load on first use, so that settings and serving need no TensorFlow."""

from __future__ import annotations

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_exports(package: str, file: str) -> tuple[list[str], Callable[[str], Any]]:
    """Return a package's `__all__` and `__getattr__`, for the names that it imports under TYPE_CHECKING."""
    statements = ast.parse(Path(file).read_bytes()).body
    block = next(statement for statement in statements if isinstance(statement, ast.If))
    imports = [statement for statement in block.body if isinstance(statement, ast.ImportFrom)]
    homes = {alias.name: statement.module or "" for statement in imports for alias in statement.names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(import_module(homes[name]), name)

    return sorted(homes), load
