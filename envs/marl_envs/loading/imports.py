"""Find the files of a user's own that some code imports, by reading it. Nothing is run."""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path, PurePosixPath

Files = dict[str, Path]  # by their paths below the folder that they are imported from, such as "pkg/env.py"

_OURS = ("marl", "marl_envs")
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*")
_INSTALLED = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "scripts")),
    *site.getsitepackages(),
)


def is_own(path: str | Path) -> bool:
    """Tell whether a path lies outside Python and its installed packages."""
    path = Path(path)
    in_packages = {"site-packages", "dist-packages"} & set(path.parts)
    return not in_packages and not any(path.is_relative_to(folder) for folder in _INSTALLED)


def own_files(name: str) -> Files:
    """Find the file behind "file.py:Name" or "module:Name", and the user's files that it imports in turn."""
    source = name.removeprefix("gym:").rpartition(":")[0]
    if not source.endswith(".py"):
        return own_modules([source], [])
    file = Path(source).expanduser().resolve()
    if not os.access(file, os.R_OK) or not file.is_file():
        return {}
    return own_modules(imported_by(parsed(file)), [file.parent]) | {file.name: file}


def own_modules(modules: Iterable[str], folders: list[Path]) -> Files:
    """Find the user's files among `modules` and what they import. `folders` are searched first."""
    search = [*map(str, folders), *sys.path, str(Path.cwd())]
    importlib.invalidate_caches()
    root_of = functools.cache(lambda package: _root_of(package, search))
    found: Files = {}
    waiting = list(modules)
    seen: set[str] = set()
    while waiting:
        module = waiting.pop()
        if module in seen:
            continue
        seen.add(module)
        root = root_of(module.partition(".")[0])
        for name, file in _files_of(module, root).items() if root else ():
            if name not in found:
                found[name] = file
                waiting += imported_by(parsed(file), package=".".join(PurePosixPath(name).parent.parts))
    return dict(sorted(found.items()))


def parsed(file: Path) -> ast.Module:
    """Parse a Python file. One that is broken counts as empty here, and fails when it is imported."""
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return ast.Module([], [])


def imported_by(code: ast.AST, package: str = "") -> Iterator[str]:
    """Yield the names of the modules that `code` may import. A name that ends in "*" is a prefix."""
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base if alias.name == "*" else f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and (match := _ENTRY_POINT.fullmatch(str(node.value))):
            yield match[1]  # as in gymnasium.register(entry_point="pkg.env:Env")
        elif isinstance(node, ast.Call) and node.args and ast.unparse(node.func).endswith("import_module"):
            texts = [part for part in ast.walk(node.args[0]) if isinstance(part, ast.Constant)]
            if texts and isinstance(start := texts[0].value, str):
                start = package + start if start.startswith(".") else start
                yield start if texts[0] is node.args[0] else f"{start}*"


def _files_of(module: str, root: Path) -> Files:
    """Find the file of a module, and the `__init__.py` of each package above it."""
    names = module.split(".")
    files = []
    for depth in range(1, len(names) + 1):
        stem = "/".join(names[:depth])
        files += [*root.glob(f"{stem}/__init__.py"), *root.glob(f"{stem}.py")]
    return {file.relative_to(root).as_posix(): file for file in files if file.is_file()}


def _root_of(package: str, search: list[str]) -> Path | None:
    """Find the folder from which a top-level name is imported, unless it is installed."""
    if not package.isidentifier() or package in (*_OURS, "__main__") or package in sys.stdlib_module_names:
        return None
    spec = PathFinder.find_spec(package, search)
    if spec is None and package not in sys.modules:
        spec = importlib.util.find_spec(package)  # an editable install may have a finder of its own
    elif spec is None:
        spec = getattr(sys.modules[package], "__spec__", None)
    if spec is None:
        return None
    place = next(iter(spec.submodule_search_locations or []), spec.origin)
    return Path(place).absolute().parent if place and is_own(Path(place).absolute()) else None
