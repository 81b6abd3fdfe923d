"""A program's own code and data, for nodes that share no disk with it."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import marl
import marl_envs
from marl.config.objects import CODE_KEYS
from marl.errors import InputError
from marl.runtime.scratch import Scratch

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
        version: The sender's version of marl-run, which the node must have too.
    """

    files: dict[str, bytes] = field(default_factory=dict)
    data: tuple[str, ...] = ()
    folder: str = field(default_factory=os.getcwd)
    import_path: list[str] = field(default_factory=lambda: [os.path.abspath(p) for p in sys.path])  # noqa: PTH100
    home: str | None = None
    version: str = marl.__version__

    @classmethod
    def for_this_machine(cls) -> CodeBundle:
        """An empty bundle, for actors that can read the user's files where they are."""
        return cls(home=str(Path.home()))

    @classmethod
    def pack(cls, settings: Mapping[str, Any], data: Sequence[str]) -> CodeBundle:
        """Read the paths in `data`, and the code around what `settings` name or this program imported."""
        folders = {folder for key in CODE_KEYS for folder in _folders_of(settings.get(key) or "")}
        imported = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        own = {Path(file).absolute() for file in imported if isinstance(file, str) and _is_own(file)}
        paths = {file for folder in folders for file in _code_in(folder)}
        paths |= {file for folder in {file.parent for file in own} for file in _code_in(folder, 0)}
        paths |= {file for name in data for file in (Path(name), *_files_in(Path(name)))}
        paths = {path for path in paths if path.is_file()}
        if (size := sum(path.stat().st_size for path in paths)) > _MOST_BYTES:
            raise InputError(
                f"{size / 1e9:.1f} GB of files would go to each node, and the limit is 1 GB. The largest is "
                f"{max(paths, key=lambda path: path.stat().st_size)}. Put such data on the nodes yourself."
            )
        bundle = cls({str(path): path.read_bytes() for path in sorted(paths)}, tuple(data))
        bundle.import_path = [entry for entry in (*bundle.import_path, bundle.folder) if _is_own(entry)]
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
        self._files, self._data = set(bundle.files), bundle.data
        if bundle.home:
            os.environ["HOME"] = bundle.home
        for name, data in bundle.files.items():
            path = Path(self.root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        Path(self.root + bundle.folder).mkdir(parents=True, exist_ok=True)
        os.chdir(self.root + bundle.folder)
        sys.path[:0] = [self.root + entry for entry in bundle.import_path]

    def relocated(self, value: Any) -> Any:
        """Settings with the absolute paths of files that travelled changed to where they now lie."""
        if isinstance(value, dict):
            return {key: self.relocated(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.relocated(item) for item in value]
        if isinstance(value, str) and value.startswith("/"):
            file = value.rpartition(":")[0] if ".py:" in value else value
            if file in self._files or any(Path(file).is_relative_to(place) for place in self._data):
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


def _is_own(path: str) -> bool:
    """Whether a path lies outside what is installed, and so cannot be expected on the nodes."""
    return not (path + os.sep).startswith(_INSTALLED) and "site-packages" not in path


_INSTALLED = tuple(
    str(folder) + os.sep
    for folder in (
        *(sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "scripts")),
        *site.getsitepackages(),
        *(Path(package.__file__ or "").parent for package in (marl, marl_envs)),
    )
)


def _folders_of(name: str) -> list[Path]:
    """Where the code behind `file.py:Name` or `module:Name` lies, unless it is installed."""
    source = name.removeprefix("gym:").rpartition(":")[0]
    if source.endswith(".py"):
        return [Path(source).expanduser().resolve().parent]
    found = source and PathFinder.find_spec(source.partition(".")[0], [*sys.path, str(Path.cwd())])
    if not found:
        return []
    places = found.submodule_search_locations or [str(Path(found.origin or "").parent)]
    return [Path(place).absolute() for place in places if _is_own(place)]


def _code_in(folder: Path, depth: int = 1) -> Iterator[Path]:
    """All of a package, with its data. Of another folder, its Python files and those `depth` levels down."""
    if _is_package(folder):
        files = _files_in(folder, _is_clutter)
        yield from (file for file in files if file.is_file() and file.stat().st_size <= _LARGEST_PACKAGE_FILE)
        return
    yield from folder.glob("*.py")
    for inner in folder.glob("*/") if depth else ():
        if inner.name.isidentifier() and _is_own(str(inner)):
            yield from _code_in(inner, depth - 1)


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")  # noqa: PTH113 (false where it cannot be read)


def _is_clutter(path: Path) -> bool:
    marks = (path / name for name in ("run.json", "pyvenv.cfg"))
    return path.name.startswith((".", "__pycache__")) or any(map(os.path.lexists, marks))


def _files_in(folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> Iterator[Path]:
    """At any depth and through links, but not round a loop of them."""
    for place, folders, files in os.walk(folder, followlinks=True):
        here = Path(place)
        above = {parent.resolve() for parent in (here, *here.parents)}
        folders[:] = [
            name for name in folders if not skip(here / name) and (here / name).resolve() not in above
        ]
        yield from (here / name for name in files if not skip(here / name))
