"""Read a module's top-level definitions and imports from its source, and write imports back."""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

_ROOT = Path(__file__).parents[2]
_LINE_LENGTH = 110


class Import(NamedTuple):
    """`from module import name as alias`. Without a `name` it is `import module as alias`."""

    module: str
    name: str = ""
    alias: str = ""


@dataclass(frozen=True)
class Definition:
    """A top-level class, function or constant, with the comments above it and the names that it `uses`."""

    module: str
    name: str
    text: str
    uses: tuple[str, ...]
    is_constant: bool


@dataclass(frozen=True)
class Module:
    """A module's docstring, and what it imports and defines by name, in the source's order."""

    docstring: str
    imports: dict[str, Import]
    definitions: dict[str, Definition]


def text_of(module: str) -> str:
    """Read the source of one of the toolkit's modules or packages."""
    path = _ROOT.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8")


@cache
def read_module(module: str) -> Module:
    """Split one of the toolkit's modules into its imports and its definitions."""
    text = text_of(module)
    tree = ast.parse(text)
    lines = text.split("\n")
    definitions = {}
    end = 0
    for statement in tree.body:
        start = end
        end = statement.end_lineno or statement.lineno
        if name := _defined_name(statement):
            own_text = "\n".join(lines[start:end]).strip()
            uses = sorted({node.id for node in ast.walk(statement) if isinstance(node, ast.Name)})
            is_constant = isinstance(statement, ast.Assign | ast.AnnAssign)
            definitions[name] = Definition(module, name, own_text, tuple(uses), is_constant)
    return Module(ast.get_docstring(tree, clean=False) or "", _imports(tree), definitions)


def definition_file(name: str, wanted: str) -> str:
    """Give the text of a file with one of a module's definitions, and whatever that uses of the module."""
    module = read_module(name)
    used = {wanted}
    for definition in reversed(module.definitions.values()):
        if definition.name in used:
            used.update(definition.uses)
    imports = [
        Import("__future__", "annotations"),
        *(module.imports[x] for x in used & module.imports.keys()),
    ]
    texts = [definition.text for definition in module.definitions.values() if definition.name in used]
    return "\n\n\n".join([f'"""A copy of `{wanted}`."""\n\n{import_lines(imports)}', *texts]) + "\n"


def _defined_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None


def _imports(tree: ast.Module) -> dict[str, Import]:
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for entry in node.names:
                found[entry.asname or entry.name.partition(".")[0]] = Import(
                    entry.name, "", entry.asname or ""
                )
        elif isinstance(node, ast.ImportFrom):
            for entry in node.names:
                found[entry.asname or entry.name] = Import(node.module or "", entry.name, entry.asname or "")
    return found


def import_lines(imports: Iterable[Import]) -> str:
    """Write imports merged and sorted, in a paragraph each for Python's, other libraries' and our own."""
    paragraphs = []
    for _, section in itertools.groupby(sorted(set(imports), key=_place), _section):
        lines = []
        for (module, is_from), same in itertools.groupby(section, lambda x: (x.module, bool(x.name))):
            names = [(x.name or x.module) + (f" as {x.alias}" if x.alias else "") for x in same]
            lines += [_from_line(module, names)] if is_from else [f"import {name}" for name in names]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def _section(entry: Import) -> int:
    package = entry.module.partition(".")[0]
    if package == "__future__":
        return 0
    if package in sys.stdlib_module_names:
        return 1
    return 3 if package in ("marl", "marl_envs") else 2


def _place(entry: Import) -> tuple[object, ...]:
    """Order imports as ruff does: constants come before classes, and those before functions."""
    name = entry.name
    return _section(entry), bool(name), entry.module, not name.isupper(), not name[:1].isupper(), name.lower()


def _from_line(module: str, names: list[str]) -> str:
    line = f"from {module} import {', '.join(names)}"
    if len(line) <= _LINE_LENGTH:
        return line
    return "\n".join([f"from {module} import (", *(f"    {name}," for name in names), ")"])
