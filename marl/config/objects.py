"""Names for the factories and classes that Python callers pass, so that a config stays plain text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from marl.errors import InputError
from marl_envs.names import load_object

CODE_KEYS = ("env", "eval_env", "mixer", "encoder")  # the settings that may name code
_GIVEN: dict[str, Any] = {}


def name_of(value: Any) -> str:
    """A name that `given` and `resolve` know in this process. Others know it if it can be imported."""
    name = f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', f'<{type(value).__name__}>')}"
    while _GIVEN.setdefault(name, value) is not value:
        name += "'"
    return name


def passed(values: Iterable[Any]) -> dict[str, Any]:
    """The objects behind those of these settings that are names from `name_of`, for another process."""
    return {name: _GIVEN[name] for name in values if isinstance(name, str) and name in _GIVEN}


def adopt(objects: dict[str, Any]) -> None:
    _GIVEN.update(objects)


def given(name: str, what: str) -> Any:
    """The object that was passed under this name, or else the name itself."""
    if name not in _GIVEN and (name.startswith("__main__:") or "<" in name or name.endswith("'")):
        raise InputError(
            f"The {what} {name} was passed from a Python program, and cannot be found from here. "
            f"Pass it again from Python, or move it to a file and name it as file.py:Name."
        )
    return _GIVEN.get(name, name)


def resolve(name: str, what: str) -> Any:
    """The object behind `file.py:Name`, `module:Name` or a name from `name_of`."""
    value = given(name, what)
    return load_object(value, what=what) if isinstance(value, str) else value
