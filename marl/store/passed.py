"""The source of a class or function that a script passes, apart from the rest of that script.

A script is often edited only for its seed or its `out`, and that makes no other method.
"""

from __future__ import annotations

import dis
import inspect
import re
import sys
import tokenize
from functools import partial
from typing import Any

import numpy as np

Source = tuple[str, list[str]]  # text, and names of modules

_adopted: list[tuple[Any, Source]] = []


def adopt_sources(sources: list[tuple[Any, Source]]) -> None:
    """Record the source that another process sent with its objects, since pickling loses it."""
    _adopted[:] = sources


def source_of_object(value: Any) -> Source:
    """Find the source of `value` and of what it uses from its module, and the other modules that it uses.

    The source is empty if Python does not have all of it, as for code that was typed at a prompt.
    """
    for other, source in _adopted:
        if other is value:
            return source
    while isinstance(value, partial):
        value = value.func
    home = getattr(value, "__module__", None)
    sources: list[str] = []
    constants: dict[str, str] = {}
    modules: set[str] = set()
    seen: set[int] = set()
    waiting: list[tuple[str, Any]] = [("", value)]
    while waiting:
        name, item = waiting.pop()
        item = item.fget if isinstance(item, property) else getattr(item, "__func__", item)
        if _is_plain(item):
            with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
                constants[name] = repr(item)
        elif id(item) in seen:
            continue
        elif inspect.ismodule(item):
            modules.add(item.__name__)
        elif (inspect.isclass(item) or inspect.isfunction(item)) and item.__module__ != home:
            modules.add(str(item.__module__))
        elif inspect.isclass(item):
            waiting += [(key, x) for key, x in vars(item).items() if callable(x) or not key.startswith("__")]
            waiting += [("", base) for base in item.__bases__]
        elif inspect.isfunction(item):
            try:
                sources.append(_source(item))
            except (OSError, SyntaxError, tokenize.TokenError):  # its file is gone, or has changed
                return "", []
            words = sorted(_globals_in(item.__code__))
            waiting += [(word, item.__globals__[word]) for word in words if word in item.__globals__]
            if item.__defaults__:
                waiting.append((f"{item.__qualname__} defaults", item.__defaults__))
        seen.add(id(item))
    text = "\n".join(sorted(sources))
    fixed = [f"{name} = {x}\n" for name, x in sorted(constants.items()) if not _is_assigned(name, text)]
    return "".join(fixed) + text, sorted(modules)


def _is_plain(value: Any) -> bool:
    """Tell whether `value` is numbers or text, perhaps in lists, tuples, dicts or arrays."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return all(item is None or _is_plain(item) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    return isinstance(value, bool | int | float | str)


def _source(function: Any) -> str:
    if function.__name__ == "<lambda>" or function.__code__.co_filename.startswith("<string"):
        # A lambda shares its line with the call of `train`, and generated code has no lines.
        return f"# uses {', '.join(sorted(_globals_in(function.__code__)))}\n"
    return inspect.getsource(function)


def _globals_in(code: Any) -> set[str]:
    """Name the globals that a function's code reads, in its inner functions too."""
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals_in(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _is_assigned(name: str, source: str) -> bool:
    """Tell whether `source` changes `name`, as it does a counter or a log."""
    word = re.escape(name)
    assigns = r"\s*[-+*/]?=(?!=)"
    grows = r"\.(append|extend|insert|update|pop|clear|setdefault|fill)\("
    return bool(
        re.search(rf"\.{word}{assigns}|global .*\b{word}\b|\b{word}({grows}|\[.*\]{assigns})", source)
    )
