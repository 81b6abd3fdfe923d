"""Recognise the common formats of logs that `dataset` cannot read, and say how to convert them."""

from __future__ import annotations

from pathlib import Path

import h5py

from marl.errors import InputError

_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".json", ".jsonl")
_MINARI_FILES = ("data/metadata.json", "metadata.json", "data/main_data.hdf5", "main_data.hdf5")
_CONVERT = "with marl.write_dataset(FILE.h5, episodes, env=ENV). Then give that file as `dataset`."


def refuse_other_formats(path: Path) -> None:
    """Refuse a table or a Minari dataset, with the way to convert it."""
    if _is_minari(path):
        raise InputError(
            f"The dataset {path} is Minari's. Read its episodes with minari.load_dataset, and store them "
            f"{_CONVERT} docs/datasets.md has an example."
        )
    is_table = any(suffix.lower() in _TABLES for suffix in path.suffixes[-2:])  # it may be compressed
    if is_table and path.is_file() and not h5py.is_hdf5(path):
        raise InputError(
            f"The dataset {path} is a table. Group its rows into episodes, and store them "
            f"{_CONVERT} docs/datasets.md has an example."
        )


def _is_minari(path: Path) -> bool:
    """Tell whether `path` is a Minari dataset's folder or its main file."""
    if path.is_dir():
        return any((path / name).is_file() for name in _MINARI_FILES)
    try:
        with h5py.File(path, "r", locking=False) as file:
            return "episode_0" in list(file)
    except (OSError, RuntimeError):  # reading it will say what is wrong
        return False
