"""Recognise the formats of logs that `marl-run import` converts, and that `dataset` cannot read itself."""

from __future__ import annotations

import shlex
from pathlib import Path

import h5py

from marl.errors import InputError

_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".json", ".jsonl")


def refuse_other_formats(path: Path) -> None:
    """Refuse a table, a Minari dataset or a vault, with the way to convert it."""
    is_table = any(suffix.lower() in _TABLES for suffix in path.suffixes[-2:])  # it may be compressed
    kinds = {
        "a table": is_table and path.is_file() and not h5py.is_hdf5(path),
        "Minari's": minari_folder(path),
        "a vault": is_vault(path),
    }
    for kind in filter(kinds.get, kinds):
        raise InputError(
            f"The dataset {path} is {kind}. Convert it first, and give the new file: "
            f"marl-run import {shlex.quote(str(path))} --out logs.h5"
        )


def minari_folder(path: Path) -> Path | None:
    """Find a Minari dataset's `data` folder from that, its parent or its main file. Give None for others."""
    for folder in (path / "data", path.parent if path.name == "main_data.hdf5" else path):
        if (folder / "main_data.hdf5").is_file() or (folder / "0" / "metadata.json").is_file():
            return folder
    return None


def is_vault(path: Path) -> bool:
    """Tell whether `path` is the folder of one Flashbax vault."""
    return (path / "manifest.ocdbt").is_file() and (path / "metadata.json").is_file()
