"""Failures that are explained to the user instead of shown as a traceback."""

import re
from typing import Any

from marl_envs import EnvError, InputError

__all__ = ["EnvError", "InputError", "NotFinite", "RunError", "TiedToSize", "one_line"]

_UNTIED = {
    "agent_id: true": "`agent_id: false`",
    "sharing: none": "`sharing: all` and `agent_id: false`",
    "last_action: true": "`last_action: false`",
}


class RunError(RuntimeError):
    """A run could not go on: its numbers diverged, its disk filled or one of its files is damaged."""


class NotFinite(RunError):
    """An update's loss or gradient is NaN or infinite. `batch` holds what it learnt from, if known."""

    batch: dict[str, Any] | None = None


class TiedToSize(InputError):
    """A policy cannot serve other numbers of agents or entities, because of a training `setting`."""

    def __init__(self, setting: str | None) -> None:
        super().__init__(setting)
        self.setting = setting

    def __str__(self) -> str:
        if self.setting is None:
            return "The algorithm, or an export from an earlier release, ties the policy to its size."
        remedy = _UNTIED.get(self.setting, "a network that takes any size, such as `attention`")
        return f"`{self.setting}` ties the policy to its size. To change that, train with {remedy}."


def one_line(error: Exception) -> str:
    """Format an exception from a user's layer as one line, without the wrapping of Keras and TensorFlow."""
    text = str(error)
    if hasattr(error, "node_def"):  # an op failed, and its own message follows the stack that made it
        text = re.sub(r"(?s)Graph execution error:.*?\n\n(?!\s|Detected at node)", "", text)
    if isinstance(error, KeyError) and "Exception encountered" in text:  # whose text is a repr
        text = str(error.args[0])
    lines = re.sub(r"\x1b\[\d+m|\{\{.*?\}\}", "", text).splitlines()
    said = next((line for line in lines if line.strip() and "Exception encountered" not in line), "")
    return f"{type(error).__name__}: {said.strip().rstrip('.')}"
