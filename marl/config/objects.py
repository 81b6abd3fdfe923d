"""Names for the factories and classes that Python callers pass, so that a config stays plain text."""

from __future__ import annotations

import hashlib
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from marl.errors import InputError
from marl_envs.loading.names import load_object

PART_KEYS = ("mixer", "encoder", "network", "critic", "learner", "actor")  # each has its `_args`
CODE_KEYS = ("algo", "env", "eval_env", "baseline", *PART_KEYS)  # the settings that may name code
WRAPPER_KEYS = ("wrappers", "eval_wrappers")  # each is a list of names of code
_GIVEN: dict[str, Any] = {}


def name_of(value: Any) -> str:
    """Register an object under a name that `given` and `resolve` accept, and return the name.

    Other processes know the name only if it can be imported.
    """
    if known := [name for name, other in _GIVEN.items() if other is value]:
        return known[0]
    name = f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', f'<{type(value).__name__}>')}"
    if "<" in name:  # every lambda and partial has such a name, so another program's must not pass for it
        name += "-" + hashlib.sha256(_contents(value).encode()).hexdigest()[:8]
    while _GIVEN.setdefault(name, value) is not value:
        name += "'"
    return name


def _contents(value: Any) -> str:
    """Describe a callable's source and captured values, in text that is the same on each program run.

    Reports need that, to group seeds that were trained by separate processes.
    """
    held: Any = getattr(value, "__dict__", None)
    if isinstance(value, partial):
        held = [value, _contents(value.func)]
    elif inspect.isfunction(value):
        held = [uuid4()]  # a function that its source does not identify is known to this process alone
        with suppress(OSError, ValueError):
            closure = inspect.getclosurevars(value).nonlocals
            source = inspect.getsource(value)
            shares_its_line = value.__name__ == "<lambda>" and len(re.findall(r"\blambda\b", source)) > 1
            is_typed = value.__code__.co_filename == "<string>"  # Python 3.13 finds another's source for it
            if not (shares_its_line or is_typed):
                held = [source, inspect.signature(value), closure]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(held))


def is_private(name: str) -> bool:
    """Tell whether only the program that passed the object can resolve this name."""
    return name.startswith("__main__:") or "<" in name or name.endswith("'")


def passed(values: Iterable[Any]) -> dict[str, Any]:
    """Collect the objects that these settings name through `name_of`, to send to another process."""
    names = (name for value in values for name in listed(value))
    return {name: _GIVEN[name] for name in names if isinstance(name, str) and name in _GIVEN}


def listed(value: Any) -> list[Any]:
    """List the entries of a setting that may hold a list, one entry, or None."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def class_name(name: str) -> str:
    """Shorten `file.py:Name`, `module:Name` or a name from `name_of` to `Name`."""
    return re.sub(r"^.*[:.]|(-[0-9a-f]{8})?'*$", "", name)


def own_wrapper_args(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Select those of `wrapper_args` that belong to a wrapper which the `settings` name."""
    names = {class_name(str(name)) for key in WRAPPER_KEYS for name in listed(settings.get(key))}
    return {name: args for name, args in (settings.get("wrapper_args") or {}).items() if name in names}


def adopt(objects: dict[str, Any]) -> None:
    _GIVEN.update(objects)


@contextmanager
def withheld(names: Iterable[str]) -> Iterator[None]:
    """Import these names within the block, even if objects were passed under them."""
    objects = {name: _GIVEN.pop(name) for name in names if name in _GIVEN}
    try:
        yield
    finally:
        _GIVEN.update(objects)


def given(name: str, what: str) -> Any:
    """Return the object that was passed under this name, or else the name itself."""
    if name not in _GIVEN and is_private(name):
        raise InputError(
            f"The {what} {name} was passed from a Python program, and cannot be found from here. "
            f"Pass it again from Python, or move it to a file and name it as file.py:Name."
        )
    return _GIVEN.get(name, name)


def resolve(name: str, what: str) -> Any:
    """Load the object behind `file.py:Name`, `module:Name` or a name from `name_of`."""
    place, _, short = name.partition(":")
    if place == "__main__" and inspect.isclass(own := getattr(sys.modules[place], short, None)):
        _GIVEN.setdefault(name, own)  # the script that trained a network can load it again
    value = given(name, what)
    return load_object(value, what=what) if isinstance(value, str) else value
