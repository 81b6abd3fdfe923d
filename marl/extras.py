"""Optional packages."""

from __future__ import annotations

from importlib.util import find_spec

from marl.errors import InputError

_BOUNDS = {"ray": "<2.62"}  # as in pyproject.toml


def _requirement(module: str) -> str:
    return f'"{module}{_BOUNDS[module]}"' if module in _BOUNDS else module.replace("_", "-")


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise an InputError with the install command if a module is missing. Nothing is imported."""
    if missing := " ".join(_requirement(module) for module in modules if find_spec(module) is None):
        raise InputError(
            f"{purpose} needs the extra '{extra}'.\nInstall it with: pip install {missing}\n"
            f'or, in a clone of marl-run: pip install ".[{extra}]"'
        )
