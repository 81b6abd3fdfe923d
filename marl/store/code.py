"""A run's own copy of the user's code: making it, running from it, and telling what was edited since.

`run.json` has `code`, the hash of each file by the config key that needs it, and `code_origins`, where
those files lay. The copies are in `code/KEY/`. Each entry of a list is a key of its own: `wrappers.0`.
"""

from __future__ import annotations

import hashlib
import json
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from marl.config import objects
from marl.config.objects import CODE_KEYS, WRAPPER_KEYS, is_private
from marl.config.pools import POOL_KEYS
from marl.errors import InputError
from marl.files import atomic
from marl.store.folder import RunFolder
from marl.store.passed import source_of_object
from marl_envs.loading import copies
from marl_envs.loading.copies import Copy
from marl_envs.loading.imports import own_files, own_modules

log = logging.getLogger("marl")

NETWORK_KEYS = ("algo", "encoder", "network", "actor")  # all that acting needs
ALL_KEYS = (*CODE_KEYS, *WRAPPER_KEYS, *POOL_KEYS)
_PASSED = "__passed__.py"  # what an object from a script is made of


class File(NamedTuple):
    """A file's content, and where it lies. What a script passes has no `origin`, and cannot be imported."""

    content: bytes
    origin: Path | None


Code = dict[str, dict[str, File]]  # by config key, and by path below the folder that it is imported from


def read_code(config: Any, keys: Iterable[str] = ALL_KEYS) -> Code:
    """Read the user's files that these keys name, and all of the user's that those import."""
    code = {key: _read(name) for key, name in code_names(config, keys).items()}
    return {key: files for key, files in code.items() if files}


def keep_code(folder: RunFolder, code: Code) -> None:
    """Copy into the run whatever it lacks of `code`."""
    record = folder.record()
    hashes = record.get("code", {})
    origins = record.get("code_origins", {})
    for key, files in code.items():
        for name in sorted(files.keys() - hashes.get(key, {}).keys()):
            _write(folder, key, name, files[name], hashes, origins)
    if hashes:
        folder.note(code=hashes, code_origins=origins)


def replace_code(folder: RunFolder, code: Code, step: int) -> None:
    """Make `code` the run's own from `step` on. Earlier copies move to `code/before-step-N/`.

    The hashes keep a trace of the earlier code, since the run is the work of neither version alone.
    """
    record = folder.record()
    hashes = record.get("code", {})
    origins = record.get("code_origins", {})
    for key, files in code.items():
        old = hashes.get(key, {})
        changed = [name for name, file in files.items() if old.get(name) != _hash(file.content)]
        if changed and old:
            if (folder.code / key).is_dir():
                earlier = folder.code / f"before-step-{step}" / key
                shutil.copytree(folder.code / key, earlier, dirs_exist_ok=True)
            hashes[key] = {f"edited at step {step}": _hash(json.dumps(old, sort_keys=True).encode())}
            names = ", ".join(str(files[name].origin or f"the {key} that was passed") for name in changed)
            log.warning(f"From step {step:,} on, the run has other code than before: {names}.")
        origins[key] = {}
        for name, file in files.items():
            _write(folder, key, name, file, hashes, origins)
    if code:
        folder.note(code=hashes, code_origins=origins)


def copies_of(folder: RunFolder, keys: Iterable[str] = ALL_KEYS) -> list[Copy]:
    """List the run's copies for these keys. A damaged one is refused, unless its original can stand in."""
    return [_whole(copy, digest) for copy, digest in _recorded(folder, keys)]


def edited_files(folder: RunFolder) -> list[Path]:
    """List the user's files that now differ from the run's copies. Deleted files are not listed."""
    recorded = _recorded(folder, ALL_KEYS)
    edited = [copy.original for copy, digest in recorded if _hash_of(copy.original) not in (digest, None)]
    return list(dict.fromkeys(edited))


def edited_objects(folder: RunFolder, config: Any, passed: Mapping[str, Any]) -> list[str]:
    """List the names in `config` whose `passed` objects now have other source than the run recorded."""
    recorded = folder.record().get("code", {})
    edited = []
    for key, name in code_names(config, ALL_KEYS).items():
        if name in passed and _PASSED in recorded.get(key, {}):
            files = _read_object(passed[name])
            if any(recorded[key].get(path) != _hash(file.content) for path, file in files.items()):
                edited.append(name)
    return edited


def uncopied_keys(folder: RunFolder, config: Any) -> list[str]:
    """List the keys whose code the run cannot import from its copies.

    Those name an installed package, an object from a script, or a file that `config.yaml` was edited to name.
    """
    origins = folder.record().get("code_origins", {})
    keys = []
    for key, name in code_names(config, ALL_KEYS).items():
        source = name.rpartition(":")[0]
        copied = origins.get(key, {}).values()
        if (
            is_private(name)
            or not copied
            or (source.endswith(".py") and str(Path(source).resolve()) not in copied)
        ):
            keys.append(key)
    return keys


@contextmanager
def current_code(config: Any, code: Code) -> Iterator[None]:
    """Import the files of `code` as they are now, even if this process has imported earlier versions."""
    files = [
        Copy(name, file.origin, file.origin)
        for files in code.values()
        for name, file in files.items()
        if file.origin
    ]
    with _using(files, config, code):
        yield


@contextmanager
def copied_code(folder: RunFolder, config: Any, keys: Iterable[str] = ALL_KEYS) -> Iterator[list[Copy]]:
    """Import the run's copies for these keys of its config, in place of the user's files."""
    uncopied = uncopied_keys(folder, config)
    keys = [key for key in code_names(config, keys) if key not in uncopied]
    files = copies_of(folder, keys)
    with _using(files, config, keys):
        yield files


@contextmanager
def run_code(owner: str | Path, config: Any, keys: Iterable[str] = ALL_KEYS) -> Iterator[None]:
    """Say which code these keys of a stored config name, and import the run's copies of it.

    `owner` is the run or the export that holds the config. An export has no copies.
    """
    keys = list(keys)
    for key, name in code_names(config, keys).items():
        if not is_private(name):
            _say_once(f"Importing {key} {name}, which {owner} names.")
    folder = RunFolder(owner)
    if not folder.exists():
        yield
        return
    with copied_code(folder, config, keys) as files:
        for copy in {copy.original: copy for copy in files if copy.differs()}.values():
            change = "has been edited" if copy.original.exists() else "is gone"
            log.warning(
                f"{copy.original} {change}, so the run's own copy is used: "
                f"{copy.path.relative_to(folder.path.absolute())}."
            )
        yield


@cache
def _say_once(text: str) -> None:
    log.info(text)


@contextmanager
def _using(files: list[Copy], config: Any, keys: Iterable[str]) -> Iterator[None]:
    """Import from `files`. They override an object that was passed from another version of its module."""
    importable = [name for name in code_names(config, keys).values() if not is_private(name)]
    with copies.using(files) as is_swapped, objects.withheld(importable if is_swapped else []):
        yield


def code_names(config: Any, keys: Iterable[str] = ALL_KEYS) -> dict[str, str]:
    """Select the values of these keys that name code. A list's entries go by keys such as `wrappers.0`."""
    values: dict[str, str] = {}
    for key in keys:
        setting, _, place = key.partition(".")
        value = getattr(config, setting, None)
        if isinstance(value, list):
            values |= {f"{setting}.{i}": str(name) for i, name in enumerate(value) if place in ("", str(i))}
        else:
            values[key] = str(value or "")
    return {key: value for key, value in values.items() if ":" in value.removeprefix("gym:")}


def _read(name: str) -> dict[str, File]:
    if not is_private(name):
        return {path: File(file.read_bytes(), file) for path, file in own_files(name).items()}
    return _read_object(objects.passed([name]).get(name))


def _read_object(value: Any) -> dict[str, File]:
    source, modules = source_of_object(value)
    files = {path: File(file.read_bytes(), None) for path, file in own_modules(modules, []).items()}
    return files | ({_PASSED: File(source.encode(), None)} if source else {})


def _write(
    folder: RunFolder, key: str, name: str, file: File, hashes: dict[str, Any], origins: dict[str, Any]
) -> None:
    with atomic(folder.code / key / name) as temporary:
        temporary.write_bytes(file.content)
    hashes.setdefault(key, {})[name] = _hash(file.content)
    if file.origin:
        origins.setdefault(key, {})[name] = str(file.origin)


def _recorded(folder: RunFolder, keys: Iterable[str]) -> list[tuple[Copy, str]]:
    """List each file that the run can import for these keys, with its hash."""
    record = folder.record()
    origins: Mapping[str, Mapping[str, str]] = record.get("code_origins", {})
    keys = [key for wanted in keys for key in origins if wanted in (key, key.partition(".")[0])]
    return [
        (Copy(name, Path(origin), folder.code.absolute() / key / name), record["code"][key][name])
        for key in keys
        for name, origin in origins[key].items()
    ]


def _whole(copy: Copy, digest: str) -> Copy:
    """Return the copy if its hash matches `digest`, or else the original if that one's does."""
    for path in (copy.path, copy.original):
        if _hash_of(path) == digest:
            return Copy(copy.name, copy.original, path)
    raise InputError(
        f"Neither {copy.original} nor the run's copy {copy.path} is the file that the run was made with. "
        "Restore one of them, or go on with your current files: `marl-run resume RUN --take-edits`."
    )


def _hash_of(file: Path) -> str | None:
    return _hash(file.read_bytes()) if file.is_file() else None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
