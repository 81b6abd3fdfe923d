"""Checks on the arguments of the built-in envs. Each gives back the value that it accepts."""

from __future__ import annotations

import inspect
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from marl_envs.errors import InputError, nearest


def none_unsupported(env: type, unsupported: dict[str, Any]) -> None:
    """Refuse any keyword that the constructor of the batched class `env` caught in `**unsupported`."""
    for name in unsupported:
        known = list(inspect.signature(env).parameters)[1:-1]
        takes = ", ".join(known) or "no arguments"
        raise InputError(
            f"env_args.{name} is not supported by this env, which takes {takes}." + nearest(name, known)
        )


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    """Check that the argument `name` is one of `options`, and return its `value`."""
    if not isinstance(value, str) or value not in options:
        raise InputError(
            f"env_args.{name} cannot be {value!r}.{nearest(str(value), options)}\n"
            f"It is one of: {', '.join(options)}."
        )
    return value


def whole(name: str, value: Any, least: int = 1) -> int:
    """Check that the argument `name` is an integer of at least `least`, and return its `value`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"env_args.{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def number(name: str, value: Any) -> float:
    """Check that the argument `name` is a finite number, and return its `value`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"env_args.{name} must be a finite number, not {value!r}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    """Check that the argument `name` lies between 0 and 1, and return its `value`."""
    if not 0 <= number(name, value) <= 1:
        raise InputError(f"env_args.{name} must be between 0 and 1, not {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Check that the argument `name` is a bool, and return its `value`."""
    if not isinstance(value, bool):
        raise InputError(f"env_args.{name} must be true or false, not {value!r}.")
    return value


def grid(name: str, value: Any, least: int) -> tuple[int, int]:
    """Check that the argument `name` is a height and a width of at least `least`, and return both."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError(f"env_args.{name} must be a height and a width, such as [8, 8], not {value!r}.")
    return whole(f"{name}[0]", value[0], least), whole(f"{name}[1]", value[1], least)
