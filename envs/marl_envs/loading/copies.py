"""Import copies of a user's files in their place, so that editing or moving them changes no run.

A module's `__file__` stays the original's, so it finds the data files that lie beside its source.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from marl_envs.loading.imports import is_own


@dataclass(frozen=True)
class Copy:
    """One Python file. `name` is its path below the folder that it is imported from, such as "pkg/env.py"."""

    name: str
    original: Path
    path: Path

    @property
    def module(self) -> str:
        return self.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def differs(self) -> bool:
        """Tell whether the original has been edited, or is gone."""
        return _content(self.original) != _content(self.path)


_active: list[Copy] = []  # the first one for a file or a module counts
# The source that each of the user's modules was made from, with its spec, which a reload replaces.
_sources: weakref.WeakKeyDictionary[ModuleType, tuple[ModuleSpec | None, bytes | None]]
_sources = weakref.WeakKeyDictionary()


def active() -> list[Copy]:
    """List the copies that are in use, for another process to `activate`."""
    return list(_active)


def activate(copies: Sequence[Copy]) -> None:
    """Use these copies, and no others, from now on."""
    _active[:] = copies
    if _active and _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def source_of(file: Path) -> Path:
    """Return the stored copy of `file` if the original has changed, or else `file` itself.

    Reading an unchanged original keeps breakpoints in it working.
    """
    copy = next((copy for copy in _active if copy.original == file), None)
    return copy.path if copy and copy.differs() else file


@contextmanager
def using(copies: Sequence[Copy]) -> Iterator[bool]:
    """Use these copies within the block, and yield whether any module had to be set aside for that.

    Modules that this process made from other versions of the files come back afterwards.
    """
    before = active()
    contents = {copy: _content(copy.path) for copy in copies}
    loaded = _loaded(copies)
    is_stale = any(_source_of_module(module) != contents[copy] for module, copy in loaded.values())
    is_swapped = is_stale or any(copy.differs() for copy in copies)
    set_aside = _unload(copies) if is_swapped else {}
    activate([*copies, *before])
    try:
        yield is_swapped
    finally:
        for module, copy in _loaded(copies).values():
            _sources[module] = (module.__spec__, contents[copy])
        activate(before)
        if is_swapped:
            _unload(copies)
            sys.modules.update(set_aside)


def _loaded(copies: Sequence[Copy]) -> dict[str, tuple[ModuleType, Copy]]:
    """Find the modules that were made from these files, or from other files of the user's by their names."""
    by_file = {str(copy.original): copy for copy in copies}
    by_name = {copy.module: copy for copy in reversed(copies)}
    found = {}
    for name, module in list(sys.modules.items()) if copies else ():
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        copy = by_file.get(str(file)) or by_name.get(name)
        if copy and file and name not in ("__main__", "__mp_main__") and is_own(file):
            found[name] = (module, copy)
    return found


def _unload(copies: Sequence[Copy]) -> dict[str, ModuleType]:
    """Take these files' modules out of `sys.modules`, with the packages that hold them."""
    names = set(_loaded(copies))
    names |= {name[:i] for name in names for i, letter in enumerate(name) if letter == "."}
    return {name: sys.modules.pop(name) for name in names if name in sys.modules}


def _source_of_module(module: ModuleType) -> bytes | None:
    """Read the source that a module was made from, or None if that is lost."""
    if module in _sources and _sources[module][0] is module.__spec__:
        return _sources[module][1]
    file = Path(module.__file__ or "")
    with suppress(OSError):  # Python's own import leaves bytecode, which an edit since then outdates
        cached = module.__spec__ and module.__spec__.cached
        if cached and Path(cached).stat().st_mtime < file.stat().st_mtime:
            return None
    return _content(source_of(file))


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        file = source_of(Path(self.path))
        return compile(file.read_bytes(), str(file), "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        for copy in _active:
            if copy.module == name:
                return spec_from_file_location(name, copy.original, loader=_Loader(name, str(copy.original)))
        for copy in _active:
            if copy.module.startswith(f"{name}."):  # a package with no __init__.py
                depth = copy.name.count("/") - name.count(".") - 1
                spec = ModuleSpec(name, None, is_package=True)
                spec.submodule_search_locations = [str(copy.original.parents[depth])]
                return spec
        return None
