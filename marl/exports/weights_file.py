"""A `.npz` file of weights, which says what network and which spaces they are for."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marl.algorithms import parse_config
from marl.config import stored
from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.keys import NetworkSettings
from marl.config.yaml_file import Document
from marl.errors import InputError, RunError
from marl.exports.portable import portable
from marl.files import check_format
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

FORMAT_VERSION = 2  # the first had nothing but the weights
NETWORK_KEYS = (*fields_of(NetworkSettings), "dueling", "squash")  # what gives the weights their meaning
_DESCRIPTION = "description.json"


class Weights(NamedTuple):
    """Weights by name, with the settings and the team that they were trained with, where those are known.

    Attributes:
        shortened: The keys whose values held a path, of which the file has only the last name.
    """

    arrays: Arrays
    path: Path
    config: Config | None = None
    spec: TeamSpec | None = None
    shortened: tuple[str, ...] = ()


def write(path: Path, arrays: Arrays, config: Config, spec: TeamSpec) -> None:
    settings = config.model_dump(include={"algo", *NETWORK_KEYS})
    description = {
        "settings": stored.to_json(portable(settings)),
        "shortened": [key for key, value in settings.items() if portable(value) != value],
        "env_spec": spec.to_json(),
    }
    contents: dict[str, Any] = {
        **arrays,
        "format_version": np.array(FORMAT_VERSION),
        _DESCRIPTION: np.frombuffer(json.dumps(description).encode(), np.uint8),
    }
    with path.open("wb") as file:
        np.savez(file, **contents)


def is_described(path: Path) -> bool:
    """Tell a file that `write` made from a checkpoint, or from bare weights."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as file:
        return f"{_DESCRIPTION}.npy" in file.namelist()


def read(path: Path) -> Weights:
    try:
        with path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
            arrays = dict(file)
        check_format(path, int(arrays.pop("format_version")), FORMAT_VERSION)
        description = json.loads(arrays.pop(_DESCRIPTION).tobytes())
        config = parse_config(Document(stored.from_json(description["settings"])))
        spec = TeamSpec.from_json(description["env_spec"])
        return Weights(arrays, path, config, spec, tuple(description["shortened"]))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a zip's checksums and headers fail in many ways
        raise RunError(f"{path} is damaged ({type(error).__name__}).") from None
