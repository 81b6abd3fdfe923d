"""Name the objects that a program passes as settings."""

from __future__ import annotations

import os
from typing import Any

from marl.config.objects import CODE_KEYS, WRAPPER_KEYS, listed, name_of
from marl.errors import InputError
from marl_envs import BatchedEnv


def named(settings: dict[str, Any]) -> dict[str, Any]:
    """Replace the factories and classes in `settings` with names, and runs with paths."""
    names: dict[str, Any] = {
        key: os.fspath(value) for key, value in settings.items() if isinstance(value, os.PathLike)
    }
    for key in settings.keys() & CODE_KEYS:
        value = settings[key]
        if hasattr(value, "reset" if "env" in key else "weights") and not isinstance(value, type):
            raise InputError(
                f"{key} is an instance, and several copies are needed. Pass its class or a factory."
            )
        if callable(value):
            names[key] = name_of(value)
    for key in settings.keys() & WRAPPER_KEYS:
        if any(isinstance(value, BatchedEnv) for value in listed(settings[key])):
            raise InputError(f"{key} holds an instance, and several copies are needed. Pass its class.")
        own = [name_of(value) if callable(value) else value for value in listed(settings[key])]
        names[key] = own[0] if callable(settings[key]) else own or settings[key]
    return settings | names
