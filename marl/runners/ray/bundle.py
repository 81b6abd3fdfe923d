"""A program's own code and data, for nodes that share no disk with it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import marl
from marl.config.objects import CODE_KEYS, WRAPPER_KEYS, listed
from marl.config.pools import POOL_KEYS
from marl.errors import InputError
from marl.runtime.scratch import Scratch
from marl_envs.loading import copies
from marl_envs.loading.copies import Copy
from marl_envs.loading.imports import Files, is_own, own_files, own_modules

_MOST_BYTES = 1_000_000_000
_LARGEST_PACKAGE_FILE = 20_000_000


@dataclass
class CodeBundle:
    """The user's files, to send to a node. It puts them under one folder, so relative paths still hold.

    Attributes:
        files: The content of each file, by its absolute path on the sender.
        data: The files and folders that travel whole, because the settings name them.
        folder: The sender's working folder.
        import_path: The sender's `sys.path`.
        home: The user's home folder, if the node is the sender's own machine and nothing needs to travel.
        own: The run's copies of its code, for a node that is the sender's own machine.
        version: The sender's version of marl-run, which the node must have too.
    """

    files: dict[str, bytes] = field(default_factory=dict)
    data: tuple[str, ...] = ()
    folder: str = field(default_factory=os.getcwd)
    import_path: list[str] = field(default_factory=lambda: [os.path.abspath(p) for p in sys.path])  # noqa: PTH100
    home: str | None = None
    own: list[Copy] = field(default_factory=list)
    version: str = marl.__version__

    @classmethod
    def for_this_machine(cls) -> CodeBundle:
        """Make an empty bundle, for actors that can read the user's files where they are."""
        return cls(home=str(Path.home()), own=copies.active())

    @classmethod
    def pack(
        cls, settings: Mapping[str, Any], data: Sequence[str], own: Sequence[Copy] | None = None
    ) -> CodeBundle:
        """Read the user's code and the paths in `data`.

        The code is the run's `own` copies, by default those in use, and what else `settings` name.
        The files beside it go too, since it may find some by names that it computes.
        """
        own = copies.active() if own is None else own
        code = _named_code(settings) | {copy.name: copy.original for copy in own}
        paths = {file for name in data for file in (Path(name), *_files_in(Path(name)))}
        imported = own_modules(list(sys.modules), [])  # which an object from a script may need
        paths |= {*_files_beside(code, depth=1), *_files_beside(imported, depth=0)}
        sources = {path: path for path in (*paths, *code.values(), *imported.values()) if path.is_file()}
        sources |= {copy.original: copy.path for copy in reversed(own)}
        paths = set(sources.values())
        if (size := sum(path.stat().st_size for path in paths)) > _MOST_BYTES:
            raise InputError(
                f"{size / 1e9:.1f} GB of files would go to each node, and the limit is 1 GB. The largest is "
                f"{max(paths, key=lambda path: path.stat().st_size)}. Put such data on the nodes yourself."
            )
        bundle = cls(
            {str(path): source.read_bytes() for path, source in sorted(sources.items())}, tuple(data)
        )
        roots = [str(file.parents[name.count("/")]) for name, file in code.items()]
        places = dict.fromkeys([*bundle.import_path, bundle.folder, *roots])
        bundle.import_path = [entry for entry in places if is_own(entry)]
        return bundle

    def unpack(self) -> UnpackedBundle:
        """Make this process see the files as the sender does."""
        if self.version != marl.__version__:
            raise InputError(
                f"A node has marl-run {marl.__version__}, and this machine {self.version}. "
                "Install the same version on all."
            )
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # only CPUs were asked for
        return UnpackedBundle(self)


class UnpackedBundle:
    """A `CodeBundle` on its node's disk.

    Attributes:
        scratch: A temporary folder, which `close` removes.
        root: What to put before one of the sender's absolute paths to find that file here.
    """

    def __init__(self, bundle: CodeBundle) -> None:
        self._scratch = Scratch("marl-node-")
        self.scratch = self._scratch.path
        self.root = "" if bundle.home else str(self.scratch / "files")
        self._files = set(bundle.files)
        self._data = bundle.data
        if bundle.home:
            os.environ["HOME"] = bundle.home
        for name, data in bundle.files.items():
            path = Path(self.root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        Path(self.root + bundle.folder).mkdir(parents=True, exist_ok=True)
        os.chdir(self.root + bundle.folder)
        sys.path[:0] = [self.root + entry for entry in bundle.import_path]
        copies.activate(bundle.own)

    def relocated(self, value: Any) -> Any:
        """Rewrite the absolute paths of bundled files in a setting to their locations on this node."""
        if isinstance(value, dict):
            return {key: self.relocated(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.relocated(item) for item in value]
        if isinstance(value, str) and value.startswith("/"):
            file = value.rpartition(":")[0] if ".py:" in value else value
            is_run = re.sub(r"@[\d,_]+$", "", file) + "/run.json" in self._files
            if is_run or file in self._files or any(Path(file).is_relative_to(x) for x in self._data):
                return self.root + value
        return value

    def close(self) -> None:
        """Remove the files."""
        self._scratch.close()


def check_files(names: Iterable[str]) -> None:
    """Refuse `ray_files` that do not exist."""
    for name in names:
        if not Path(name).expanduser().exists():
            raise InputError(f"ray_files: {name} does not exist. Correct the path, or remove it.")


def _named_code(settings: Mapping[str, Any]) -> Files:
    names = [
        str(name) for key in (*CODE_KEYS, *WRAPPER_KEYS, *POOL_KEYS) for name in listed(settings.get(key))
    ]
    return {path: file for name in names for path, file in own_files(name).items()}


def _files_beside(code: Files, depth: int) -> Iterator[Path]:
    """Yield what `_code_in` finds in each file's outermost package, or else in its folder."""
    for folder in {file.parents[max(name.count("/") - 1, 0)] for name, file in code.items()}:
        yield from _code_in(folder, depth)


def _code_in(folder: Path, depth: int) -> Iterator[Path]:
    """Yield all files of a package, data included, or another folder's Python files to `depth` levels."""
    if os.path.isfile(folder / "__init__.py"):  # noqa: PTH113 (false where it cannot be read)
        files = _files_in(folder, _is_clutter)
        yield from (file for file in files if file.is_file() and file.stat().st_size <= _LARGEST_PACKAGE_FILE)
        return
    yield from folder.glob("*.py")
    for inner in folder.glob("*/") if depth else ():
        if inner.name.isidentifier() and is_own(inner):
            yield from _code_in(inner, depth - 1)


def _is_clutter(path: Path) -> bool:
    marks = (path / name for name in ("run.json", "pyvenv.cfg"))
    return path.name.startswith((".", "__pycache__")) or any(map(os.path.lexists, marks))


def _files_in(folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> Iterator[Path]:
    """Yield a folder's files at any depth. Follow links, except those that form a loop."""
    for place, folders, files in os.walk(folder, followlinks=True):
        here = Path(place)
        above = {parent.resolve() for parent in (here, *here.parents)}
        folders[:] = [
            name for name in folders if not skip(here / name) and (here / name).resolve() not in above
        ]
        yield from (here / name for name in files if not skip(here / name))
