"""For a job that is requeued: whether its command still describes the run that it began."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.store.folder import RunFolder
from marl.training.paths import absolute_paths


def check_same_settings(document: Document, folder: RunFolder) -> None:
    """Refuse settings that the run in `folder` does not have, since resuming would ignore them."""
    given = absolute_paths(parse_config(document).model_dump(mode="json"))
    stored = folder.config().model_dump(mode="json")
    for key, new, old in _differences(document.values, given, stored):
        remedy = "Choose another --out for a new run."
        if key == "steps":
            remedy = f"To change its total: marl-run resume {folder.path} --steps {new}"
        raise InputError(f"--resume: {folder.path} has {key} {old!r}, and this command has {new!r}. {remedy}")


def _differences(
    written: dict[str, Any], given: dict[str, Any], stored: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    """Each key that was `written` and has another value in the run. Defaults may have changed since."""
    for key in (key for key in written if key in given):
        new: Any = given[key]
        old: Any = stored.get(key)
        is_section = all(isinstance(value, dict) for value in (written[key], new, old))
        if is_section and not key.endswith("_args"):
            yield from _differences(written[key], new, old, f"{prefix}{key}.")
        elif new not in (old, None, "auto"):
            yield prefix + key, new, old
