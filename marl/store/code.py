"""The user's own code that a run names: a record of its files, and what to say before importing it again."""

from __future__ import annotations

import hashlib
import logging
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import PathFinder
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from marl.config.objects import CODE_KEYS, is_private
from marl.files import atomic
from marl.store.folder import RunFolder

log = logging.getLogger("marl")

NETWORK_KEYS = [key for key in CODE_KEYS if key in ("encoder", "network")]  # all that acting needs
_OURS = ["marl", "marl_envs"]


def keep_code(folder: RunFolder, config: Any) -> None:
    """Copy the files behind the code that `config` names to the run's `code/`, and record their hashes."""
    hashes: dict[str, dict[str, str]] = {}
    for key, source in _sources(config, CODE_KEYS).items():
        root = _root_of(source)
        for file in _files_of(source, root) if root else ():
            name, content = file.as_posix(), Path(root or "", file).read_bytes()
            hashes.setdefault(key, {})[name] = hashlib.sha256(content).hexdigest()
            with atomic(folder.code / key / name) as temporary:
                temporary.write_bytes(content)
    if hashes:
        folder.note(code=hashes)


def before_importing(owner: str | Path, config: Any, keys: Iterable[str] = CODE_KEYS) -> list[str]:
    """Say which code these `keys` of a stored `config` name, and warn of files that have been edited.

    `owner` is the run or export that holds the config. The warnings are also returned.
    """
    keys, folder = list(keys), RunFolder(owner)
    for key in _sources(config, keys):
        log.info(f"Importing {key} {getattr(config, key)}, which {owner} names.")
    warnings = _edited(folder, config, keys) if folder.exists() else []
    for warning in warnings:
        log.warning(warning)
    return warnings


def _edited(folder: RunFolder, config: Any, keys: list[str]) -> list[str]:
    recorded, warnings = folder.record().get("code", {}), {}
    for key, source in _sources(config, keys).items():
        root = _root_of(source) if key in recorded else None
        for name, digest in recorded[key].items() if root else ():
            file = Path(root or "", name)
            if file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() != digest:
                warnings[file] = (
                    f"{file} has been edited since the run began, so results may differ. "
                    f"The run's own copy is {folder.code / key / name}."
                )
    return list(warnings.values())


def _sources(config: Any, keys: Iterable[str]) -> dict[str, str]:
    """The file or module behind each of these keys that names one."""
    names = {key: str(getattr(config, key, None) or "") for key in keys}
    sources = {key: name.removeprefix("gym:").rpartition(":")[0] for key, name in names.items()}
    return {key: source for key, source in sources.items() if source and not is_private(names[key])}


def _root_of(source: str) -> Path | None:
    """The folder from which a file or module is imported, or None if it is installed. Nothing is imported."""
    if source.endswith(".py"):
        return Path(source).parent
    package = source.partition(".")[0]
    found = PathFinder.find_spec(package, [*sys.path, str(Path.cwd())])
    if found is None or package in _OURS:
        return None
    root = Path(next(iter(found.submodule_search_locations or [found.origin or ""]))).absolute().parent
    return None if {"site-packages", "dist-packages"} & set(root.parts) else root


def _files_of(source: str, root: Path) -> list[Path]:
    """The Python file of `source`, and those that it imports from `root` in turn, relative to `root`."""
    finder = ModuleFinder([str(root)], excludes=_OURS)
    files = {Path(source) if source.endswith(".py") else root / f"{source.replace('.', '/')}.py"}
    with suppress(Exception):  # it gives up at a package without an __init__.py
        if source.endswith(".py"):
            finder.run_script(source)
        else:
            finder.import_hook(source)
    files |= {Path(getattr(module, "__file__", None) or "") for module in finder.modules.values()}
    return sorted(file.relative_to(root) for file in files if file.suffix == ".py" and file.is_file())
