"""Failures that are explained to the user instead of shown as a traceback."""

import re

from marl_envs import EnvError, InputError

__all__ = ["EnvError", "InputError", "RunError", "one_line"]


class RunError(RuntimeError):
    """A run could not go on: its numbers diverged, its disk filled or one of its files is damaged."""


def one_line(error: Exception) -> str:
    """An exception from a user's layer in one line, without the wrapping of Keras and TensorFlow."""
    lines = re.sub(r"\x1b\[\d+m|\{\{.*?\}\}", "", str(error)).splitlines()
    said = next((line for line in lines if line.strip() and "Exception encountered" not in line), "")
    return f"{type(error).__name__}: {said.strip().rstrip('.')}"
