"""Check that a requeued job's command still describes the run that it began."""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import Any

from marl.algorithms import AUTO, parse_config
from marl.config.common import Config
from marl.config.sources import flattened
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.store.code import copied_code
from marl.store.folder import RunFolder
from marl.training.paths import absolute_paths


def given_keys(document: Document) -> list[str]:
    """List the dotted keys that a command sets to a definite value, and does not leave to a default."""
    return sorted(
        key
        for key, value in flattened(document.values).items()
        if value not in (None, "auto") or key.partition(".")[0].endswith("_args")
    )


def check_same_settings(document: Document, folder: RunFolder) -> None:
    """Refuse a command that describes another run than the one in `folder`.

    The keys that this command or the run's first one gave are compared. Other defaults may have changed.
    """
    with copied_code(folder, folder.config()):  # the user's files may have been edited or moved since
        if parse_config(document).algo == AUTO:  # which chose once, and is not asked again
            document = replace(document, values=document.values | {"algo": folder.config().algo})
        config = parse_config(document, imports=True)
        given = _by_key(config)
        resolved = _by_key(config.resolved(folder.spec()))
        stored = _by_key(folder.config(imports=True))
    keys = {*given_keys(document), *folder.record().get("given_keys", [])}
    for key in given | stored:
        was_given = any(f"{key}.".startswith(f"{other}.") for other in keys)
        new = resolved.get(key, "nothing")
        old = stored.get(key, "nothing")
        if was_given and old not in (new, given.get(key, "nothing")):
            remedy = "Choose another --out for a new run."
            if key == "steps":
                remedy = f"To change its total: marl-run resume {shlex.quote(str(folder.path))} --steps {new}"
            raise InputError(
                f"--resume: {folder.path} has {key} {old!r}, and this command has {new!r}. {remedy}"
            )


def _by_key(config: Config) -> dict[str, Any]:
    return flattened(absolute_paths(config.model_dump(mode="json")))
