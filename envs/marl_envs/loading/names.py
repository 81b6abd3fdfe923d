"""Loads the objects that users name in their own files and modules."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import pkgutil
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from marl_envs.errors import InputError, nearest
from marl_envs.loading.copies import source_of


def canonical_name(env: str) -> str:
    """Make the file path in an env's name absolute, if it has one."""
    source, _, attribute = env.rpartition(":")
    return f"{Path(source).expanduser().resolve()}:{attribute}" if source.endswith(".py") else env


def load_object(name: str, what: str = "env") -> Any:
    """Load the object named by "file.py:Name" or "package.module:Name"."""
    source, _, attribute = name.rpartition(":")
    if not source or not attribute or name.endswith(".py"):
        file = name.rstrip(":") if name.rstrip(":").endswith(".py") else f"my_{what}.py"
        raise InputError(f"'{name}' does not say which {what} to load. Name it after a colon: '{file}:Name'.")
    _refuse_standard_library(source, what)
    found: Any = _load_file(source, what) if source.endswith(".py") else import_module(source, what)
    for part in attribute.split("."):
        if not hasattr(found, part):
            public = {key: value for key, value in vars(found).items() if not key.startswith("_")}
            home = getattr(found, "__name__", None)
            own = [key for key, value in public.items() if getattr(value, "__module__", None) == home]
            hint = nearest(part, public) or (f" It defines: {', '.join(own)}." if own else "")
            raise InputError(f"'{source}' has no {what} named '{part}'.{hint}")
        found = getattr(found, part)
    # The name may lead through a harmless module to what that has imported, as "numpy:os.mkdir" would.
    maker = str(getattr(found, "__module__", ""))
    if (
        inspect.isroutine(found)
        or getattr(sys.modules.get(maker), getattr(found, "__name__", ""), None) is found
    ):
        _refuse_standard_library(maker, what)
    return found


def _refuse_standard_library(source: str, what: str) -> None:
    """Refuse a `source` in Python's standard library.

    A run from someone else names the code to call, and no real env or layer is part of Python itself.
    """
    if source.endswith(".py"):
        path = Path(source).expanduser().resolve()
        standard = path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
        standard &= "site-packages" not in path.parts
    else:
        standard = source.partition(".")[0] in sys.stdlib_module_names
    if standard:
        raise InputError(
            f"The {what} is named as part of '{source}', in Python's standard library, which is never "
            f"called. Give your own as 'file.py:Name'. If this came with someone else's run, do not trust it."
        )


def import_module(name: str, what: str = "env") -> ModuleType:
    """Import a module that is installed or lies in the current folder."""
    _refuse_standard_library(name, what)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            package, _, missing = (error.name or "").rpartition(".")
            if package:
                inside = [
                    found.name
                    for found in pkgutil.iter_modules(getattr(sys.modules[package], "__path__", []))
                ]
                raise InputError(
                    f"'{package}' is installed, but has no module '{missing}' to load the {what} from."
                    + (nearest(missing, inside) or " Check the name against that package's version.")
                ) from None
            local = [path.stem for path in Path.cwd().glob("*.py")]
            raise InputError(
                f"There is no module '{name}' to load the {what} from.{nearest(name, local)}\n"
                "Install it, run from the folder that holds it, or give a file: 'path/to/file.py:Name'."
            ) from None
        raise InputError(f"Importing '{name}' failed: {summarise(error)}") from error


def is_installed(module: str | None) -> bool:
    """Tell whether the top-level package of `module`, which an `ImportError` names, has been imported."""
    return sys.modules.get((module or "").partition(".")[0]) is not None


def summarise(error: BaseException) -> str:
    """Format an exception's message and, unless it was raised where it is caught, the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    place = f"\n  at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def _load_file(source: str, what: str) -> ModuleType:
    path = Path(source).expanduser().resolve()
    stored = source_of(path)  # a run's copy, if the file has been edited or moved
    if not stored.is_file():
        siblings = [str(Path(source).with_name(other.name)) for other in path.parent.glob("*.py")]
        raise InputError(f"The {what} file '{path}' does not exist.{nearest(source, siblings)}")
    try:
        code = stored.read_bytes()
    except OSError as error:
        raise InputError(f"The {what} file '{path}' cannot be read: {error.strerror}.") from None
    # Files of one name in two folders, and a file that has been edited, must not share a module.
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(bytes(path) + code).hexdigest()[:8]}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
        importlib.invalidate_caches()
        module = ModuleType(name)
        sys.modules[name] = module
        module.__file__ = str(path)
        try:
            exec(compile(code, str(stored), "exec", dont_inherit=True), vars(module))
        except Exception as error:
            del sys.modules[name]
            relative = isinstance(error, ImportError) and "relative import" in str(error)
            hint = "\nName a file of a package by its module: 'package.module:Name'." if relative else ""
            raise InputError(f"Loading '{source}' failed: {summarise(error)}{hint}") from error
    return sys.modules[name]
