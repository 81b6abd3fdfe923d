"""Put settings into JSON files, and read them back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from marl.config import yaml_file
from marl.config.tasks import holds_arguments


def to_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Prepare settings for JSON. Arguments with numbered keys or NaN, which JSON lacks, become YAML text."""
    return {
        key: yaml_file.dump(value) if holds_arguments(key) and not _survives_json(value) else value
        for key, value in values.items()
    }


def from_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Restore the settings that `to_json` was given."""
    texts = {key: value for key, value in values.items() if holds_arguments(key) and isinstance(value, str)}
    return dict(values) | {key: yaml_file.read_value(text, key, key) for key, text in texts.items()}


def _survives_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except ValueError:
        return False
