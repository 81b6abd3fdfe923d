"""Write files so that a crash leaves the old version or the new one, and never a part of either."""

from __future__ import annotations

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from marl.errors import InputError, RunError

TEMPORARY = ".partial"


def as_text(cell: str) -> str:
    """Escape a CSV cell, so that a spreadsheet will not run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


@contextmanager
def atomic(path: Path, new: bool = False) -> Iterator[Path]:
    """Yield a temporary path that no other writer has. On success it is synced and renamed to `path`.

    With `new`, a file that is at `path` by then is kept, and this one is refused.
    """
    temporary = path.with_name(f"{path.name}.{secrets.token_hex(4)}{TEMPORARY}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if new:
            _claim(path)
        temporary.replace(path)
    except OSError as error:
        raise write_error(path, error) from error
    finally:
        with suppress(OSError):
            temporary.unlink(missing_ok=True)
    if os.name == "posix":
        with suppress(OSError):  # some network file systems cannot sync a folder
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def publish(written: list[Path], folder: Path) -> None:
    """Move finished files and folders into `folder`: all of them, or none if one's name has been taken."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        for path in written:
            target = folder / path.name
            if path.is_file():
                _claim(target)
                undo.callback(target.unlink)
            elif target.is_dir() and not any(target.iterdir()):
                target.rmdir()
            elif os.path.lexists(target):
                raise _taken(target)
        for path in written:
            path.replace(folder / path.name)  # a folder never replaces one that holds anything
        undo.pop_all()


def _claim(path: Path) -> None:
    """Create an empty file for a finished one to replace. Of several writers, only one succeeds."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise _taken(path) from None


def _taken(path: Path) -> InputError:
    return InputError(
        f"{path} was written by something else meanwhile, and is never overwritten. Choose another name."
    )


def final_name(name: str) -> str:
    """Return the name of the file that a temporary one was to become. Any other name stays as it is."""
    return re.sub(rf"(\.[0-9a-f]{{8}})?{re.escape(TEMPORARY)}$", "", name)


def nearest_existing(path: Path) -> Path:
    """Return `path` if it exists, or else the closest folder above it that does."""
    return next(place for place in (path.absolute(), *path.absolute().parents) if os.path.exists(place))  # noqa: PTH110 (Path.exists can raise)


def new_path(name: str | Path, flag: str, folder: bool = False) -> Path:
    """Return `name` as a path, which must be writable and unused. With `folder`, an empty folder will do."""
    path = Path(name).expanduser()
    if os.path.lexists(path) and not (folder and path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists, and is never overwritten. Remove it, or choose another {flag}.")
    above = nearest_existing(path.absolute().parent)
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise InputError(f"Cannot write {path}: {above} is not a writable folder. Choose another {flag}.")
    return path


def write_error(path: Path, error: OSError) -> RunError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return RunError(
        f"Cannot write {path}: {cause}. What was saved before is intact. "
        "Free some disk space or mend the path, then resume or try again."
    )


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, data: Any) -> None:
    write_text(path, json.dumps(data, indent=1) + "\n")


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read a JSON object of ours, which carries a `format_version`."""
    try:
        data = json.loads(path.read_bytes())
        version = int(data["format_version"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged, or was not written by marl-run. Restore it from a copy."
        ) from None
    check_format(path, version, newest_format)
    return dict(data)


def check_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}. Upgrade marl-run."
        )
