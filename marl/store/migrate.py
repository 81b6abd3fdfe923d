"""Bring what an earlier release stored up to today's format. Nothing else knows that there were others.

The `format_version` of `run.json` also covers the run's config, metrics and code. Each function here
upgrades by one version, in memory, so reading a run never changes it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 2

Record = dict[str, Any]


def upgraded_record(record: Record) -> Record:
    """Give the contents of a `run.json` as today's code writes them.

    `created_in_format` keeps the version that the run began in, since its first files stay in that format.
    """
    version = int(record["format_version"])
    record = {"created_in_format": version} | record
    for old in range(version, FORMAT_VERSION):
        record = _RECORD_UPGRADES[old](record)
    return record | {"format_version": FORMAT_VERSION}


def _record_from_1(record: Record) -> Record:
    """Format 1 always delivered its last checkpoint."""
    about_the_policy = ("The final policy is", "The run ended before its first update")
    warnings = [text for text in record.get("warnings", []) if str(text).startswith(about_the_policy)]
    return record | {"final": {"step": None, "warnings": warnings}}


_RECORD_UPGRADES: dict[int, Callable[[Record], Record]] = {1: _record_from_1}
