"""A user's actor in an export. Loading an export runs none of the user's code unless that is asked for.

An actor that only draws arrays at an episode's start is stored as data: its draws. One with Python of its own
at each step is written beside the export, as `NAME.actor.py`, and naming that file as the policy runs it.
"""

from __future__ import annotations

import ast
import dis
import inspect
import json
import sys
from collections.abc import Iterator
from functools import reduce
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import numpy as np

from marl import agents
from marl.agents.actor import Actor, ActorSpec, is_users, joined, own_classes
from marl.agents.agent import DRAWS, rng_of_draw
from marl.errors import InputError
from marl.exports.portable import portable
from marl_envs.loading.names import load_object
from marl_envs.spec import Arrays

SUFFIX = ".actor.py"
_HEAD = '"""How the export beside this file acts. Give this file as the policy, to run it."""'


def described(actor: Actor, args: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of an export's description that say how to act."""
    kind = type(actor)
    built_in = next(base for base in kind.__mro__ if not is_users(base)).__name__
    hooks = {name for base in own_classes(kind) for name in vars(base)}
    if hooks & {"advance", "select", "run"}:
        classes = list(dict.fromkeys(base.__name__ for base in own_classes(kind) if issubclass(base, Actor)))
        return {"actor": built_in, "actor_code": {"classes": classes, "args": portable(args)}}
    entries: dict[str, Any] = {"actor": f"class {kind.__name__}" if "explore" in hooks else built_in}
    if "begin" in hooks:
        draws = [json.dumps(_for_the_network(actor.begin(rng_of_draw(draw)))) for draw in range(DRAWS)]
        distinct = list(dict.fromkeys(draws))
        arrays = list(map(json.loads, distinct))
        entries["actor_draws"] = {"arrays": arrays, "order": list(map(distinct.index, draws))}
    return entries


def code_file(export: Path) -> Path:
    """Name the file that holds the actor of this export, a file or a folder."""
    return export / f"policy{SUFFIX}" if export.is_dir() else export.with_suffix(SUFFIX)


def export_of(code: Path) -> Path:
    """Name the export that an actor's file belongs to."""
    name = code.name.removesuffix(SUFFIX)
    beside = [file for file in code.parent.iterdir() if file.stem == name and file.suffix.lower() == ".onnx"]
    if not beside and not (code.parent / "saved_model.pb").exists():
        raise InputError(f"{code} is the actor of an export, but {name}.onnx is not beside it. Put it there.")
    return beside[0] if beside else code.parent


def write_code(kind: type[Actor], export: Path) -> None:
    """Write the user's classes, with whatever they use of their files. So a learner's imports stay behind."""
    modules: dict[str, list[type]] = {}
    for base in reversed(own_classes(kind)):
        modules.setdefault(base.__module__, []).append(base)
    futures: list[str] = []
    statements: list[str] = []
    for classes in modules.values():
        for text in needed_statements(_source(classes), {base.__name__ for base in classes}):
            (futures if text.startswith("from __future__") else statements).append(text)
    code_file(export).write_text("\n\n".join([_HEAD, *futures, *statements]) + "\n", encoding="utf-8")


def load_class(description: dict[str, Any], export: Path, may_run_code: bool) -> type[Actor] | None:
    """Return the class of an export's own actor, if it has one."""
    usual = getattr(agents, description["actor"]) if description["actor"] in agents.__all__ else Actor
    if "actor_draws" in description:
        return joined(
            type("Drawn", (_Drawn,), {"draws": description["actor_draws"], "__module__": __name__}), usual
        )
    if "actor_code" not in description:
        return None
    file = code_file(export)
    if not may_run_code:
        raise InputError(
            f"{export} acts by Python code of its own, and loading an export runs no code. Read {file}, "
            "which was written beside it. If you trust it, give that file as the policy."
        )
    classes = [load_object(f"{file}:{name}", what="actor") for name in description["actor_code"]["classes"]]
    return joined(reduce(joined, classes), usual)


class _Drawn(Actor):
    """Begins each episode with one of the stored draws."""

    draws: dict[str, Any]

    def __init__(self, spec: ActorSpec) -> None:
        super().__init__(spec)
        self._rows = getattr(spec.model, "indices", slice(None))  # in another team, whom each agent is like

    def begin(self, rng: np.random.Generator) -> Arrays:
        seeds: Any = rng.bit_generator.seed_seq
        draw = rng.integers(DRAWS) if self.training else np.ravel(seeds.entropy)[0]  # see `rng_of_draw`
        arrays = self.draws["arrays"][self.draws["order"][draw]]
        return {name: np.array(array, np.float32)[self._rows] for name, array in arrays.items()}


def _for_the_network(arrays: Arrays) -> dict[str, Any]:
    return {name: np.asarray(x, np.float32).tolist() for name, x in arrays.items() if name[0] != "_"}


def _source(classes: list[type]) -> str:
    """Read the file of these classes. Their code names the one that was run, which may be a run's copy."""
    methods = [x for kind in classes for x in vars(kind).values() if inspect.isfunction(x)]
    module = sys.modules.get(classes[0].__module__)
    file = Path(methods[0].__code__.co_filename if methods else getattr(module, "__file__", ""))
    if not file.is_file():
        name = classes[0].__name__
        raise InputError(f"The actor {name} is in no file, so no export can hold it. Move it to one.")
    return decode_source(file.read_bytes())


def needed_statements(source: str, names: set[str]) -> list[str]:
    """Select the top-level statements that define these names, and all that those need, in their order."""
    body = ast.parse(source).body
    needed = {*names, "*"}
    chosen: set[int] = set()
    while new := {i for i, node in enumerate(body) if i not in chosen and needed & set(_defined(node))}:
        chosen |= new
        for i in new:
            needed.update(_globals_in(compile(ast.Module([body[i]], []), "", "exec", dont_inherit=True)))
    lines = source.split("\n")
    texts = []
    for node in (body[i] for i in sorted(chosen)):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        texts.append("\n".join(lines[first - 1 : node.end_lineno]))
    return texts


def _defined(node: ast.AST) -> Iterator[str]:
    """Yield the global names that a statement sets or changes. What every module needs has the name "*"."""
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        is_future = getattr(node, "module", "") == "__future__"
        yield from ("*" if is_future else x.asname or x.name.partition(".")[0] for x in node.names)
    elif isinstance(getattr(node, "ctx", None), ast.Store):
        yield from (x.id for x in ast.walk(node) if isinstance(x, ast.Name))
    elif not isinstance(node, ast.expr) and not ast.unparse(node).startswith("if __name__ =="):
        for child in ast.iter_child_nodes(node):
            yield from _defined(child)


def _globals_in(code: Any) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _globals_in(constant)
