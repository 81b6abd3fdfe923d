"""The scenarios of `compare`: names for changes to an env's arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from marl.config.yaml_file import Document, read_mapping, read_value
from marl.errors import InputError

Scenarios = dict[str, dict[str, Any]]

DEFAULT = "default"  # the env as given
MOST_SCENARIOS = 100
_NEXT_KEY = re.compile(r"[,;](?=\s*[^\W\d][\w.]*\s*=)")  # and not a comma inside a list


def read_scenarios(given: Mapping[Any, Any] | str | Path | None, flags: Iterable[str] = ()) -> Scenarios:
    """List `default`, those in a mapping or a YAML file, and those in `NAME:KEY=VALUE,...` flags."""
    if isinstance(given, str | os.PathLike):
        document = read_mapping(Path(given).expanduser(), of_arguments=True)
        if not document.values:
            raise InputError(f"{given} names no scenario. Write a line such as `weak: {{feeder_kw: 45}}`.")
    elif isinstance(given, Mapping | None):
        document = Document(dict(given or {}))
    else:
        raise InputError("`scenarios` must be a YAML file, or a dict such as {'weak': {'feeder_kw': 45}}.")
    scenarios: Scenarios = {DEFAULT: {}}
    for key, arguments in [*document.values.items(), *map(_parsed, flags)]:
        name = str(key).strip()
        place = f"{document.places[key]}: " if key in document.places else ""
        if name == DEFAULT and not arguments:
            continue
        if name == DEFAULT:
            raise InputError(f"{place}The scenario '{DEFAULT}' is the env as given. Choose another name.")
        if name in scenarios:
            raise InputError(f"{place}There are two scenarios called '{name}'. Rename one.")
        if not (name and isinstance(arguments, Mapping) and arguments):
            raise InputError(
                f"{place}The scenario '{name}' needs a name, and some of the env's arguments with their "
                "values, such as `weak: {feeder_kw: 45}`. In a file, indent the arguments under the name."
            )
        scenarios[name] = {str(key).removeprefix("env_args."): value for key, value in arguments.items()}
    if len(scenarios) > MOST_SCENARIOS:
        raise InputError(f"The limit is {MOST_SCENARIOS} scenarios. Compare them in several goes.")
    return scenarios


def _parsed(flag: str) -> tuple[str, dict[str, Any]]:
    name, _, assignments = flag.partition(":")
    arguments: dict[str, Any] = {}
    for assignment in _NEXT_KEY.split(assignments):
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not (name.strip() and key and text):
            raise InputError(
                f"--scenario {flag}: expected NAME:KEY=VALUE, such as weak:feeder_kw=45,traffic=2."
            )
        if key in arguments:
            raise InputError(f"--scenario {flag}: '{key}' is given twice. Keep one.")
        arguments[key] = read_value(text, f"--scenario {name}: {key}", f"env_args.{key}")
    return name, arguments
