"""Read YAML as people write and save it, and refuse what is ambiguous."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import BaseResolver

from marl.config.text_file import decode
from marl.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # after aliases are expanded

_TAG = "tag:yaml.org,2002:"
_SIGN = "[-+\u2212]?"
_DIGITS = "[0-9]+(?:_[0-9]+)*"
# What text without quotes means; the first match counts. YAML 1.1 would read 5e-4 as text, and 1:30 as 90.
_RESOLVERS = {
    "octal": rf"{_SIGN}0_?{_DIGITS}",
    "grouped": rf"{_SIGN}[0-9][0-9.]*(?:[,' \xa0\u202f][0-9][0-9.]*)+(?:[eE][-+]?[0-9]+)?",
    "curly": "(?s:[“”‘’„].*)",
    f"{_TAG}null": "(?i:~|null|)|None",
    f"{_TAG}bool": "(?ai:true|false|yes|no|on|off)",
    f"{_TAG}int": rf"{_SIGN}(?:{_DIGITS}|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)",
    f"{_TAG}float": rf"{_SIGN}(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]{{1,3}})?"
    r"|(?ai:[-+]?\.inf|\.nan)",
}
_MISTAKES = {
    "octal": "could be octal or decimal. Drop the leading zero, or quote it as text.",
    "grouped": "could be a decimal, a grouped number or a list. Write 0.5, 1_000 or [1, 2], or quote it as "
    "text.",
    "curly": "has curly quotes. Use straight quotes, or none.",
}
_INDENTED = "a tab or no-break space is used to indent. Indent with spaces."
_TOO_DEEP = f"values nest more than {MAX_DEPTH} deep, or an alias holds itself."
# Settings and arguments have names. Only the keys of a mapping inside an argument may be numbers or booleans.
_INSIDE_ARGUMENT = re.compile(r"(_args|(?<!\w)tasks|eval_tasks\.[^.]+)\.[^.]+\.")
_INSIDE_NAMED_ARGUMENT = re.compile(r"^\.[^.]+\.[^.]+\.")
_TYPED_KEY = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?|true|false")
_BARE_COLOUR = re.compile(r"[ \t]+(#[0-9a-fA-F]{6})[ \t]*$", re.MULTILINE)
# Tabs and no-break spaces look like spaces, but libyaml refuses them or takes them for text.
_STRAY_BLANKS = re.compile(
    r"""(?<=:)[ \t\xa0]+                                           # after a colon
    | (?<![ \t\xa0])[ \t\xa0]++(?=\#|$)                            # before a comment or a line's end
    | (?P<kept>
        (?<!\w)(?P<quote>["']).*?(?P=quote)                        # but not within quotes
        | [|>][-+]?\ *\n(?P<indent>\ +).*(?:\n(?:(?P=indent).*)?)* # or within a block
    )""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass
class Document:
    """A mapping, and where each of its dotted keys was written."""

    values: dict[str, Any]
    places: dict[str, str] = field(default_factory=dict)
    is_shared: bool = False
    """Whether some keys are there for other runs, as a sweep's `base` is for all of its grid."""


def read_mapping(path: Path, of_arguments: bool = False) -> Document:
    """Read a file that holds `key: value` lines. With `of_arguments`, each value is as `env_args` is."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a YAML file.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a config file.")
    try:
        text = decode(data)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    loader = _Loader(text, str(path), "", is_file=True)
    loader.inside_argument = _INSIDE_NAMED_ARGUMENT if of_arguments else _INSIDE_ARGUMENT
    values = loader.read()
    if not isinstance(values, dict | None):
        raise InputError(
            f"{path}, line 1: expected `key: value` lines, with a space after each colon, "
            "such as `algo: qmix`."
        )
    return Document(values or {}, loader.places)


def read_value(text: str, source: str, key: str = "") -> Any:
    """Read one value, such as the right side of `--set KEY=VALUE`. A `#` in plain text starts no comment.

    Args:
        source: What messages call the place of the text.
        key: The dotted key that the value is for.
    """
    return _Loader(text, source, key, is_file=False).read()


def dump(values: dict[str, Any]) -> str:
    """Write YAML that `read_mapping` reads back to the same values."""
    text = yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    return text.replace("\xa0", r"\_")  # the dumper puts double quotes around any text with one


def value_text(value: Any) -> str:
    """Write a value on one line, so that `read_value` reads it back."""
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.dump([value], Dumper=_Dumper, width=MAX_BYTES, **options)).strip()[1:-1]


def as_stored(arguments: dict[str, Any], key: str) -> Any:
    """Give `arguments` as a config file will give them back, with lists for tuples. Refuse other changes."""

    def listed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: listed(item) for name, item in value.items()}
        return list(map(listed, value)) if isinstance(value, list | tuple) else value

    for name, item in arguments.items():
        with suppress(yaml.representer.RepresenterError, InputError):
            read_back = read_value(dump({name: item}), key, key)
            if repr(read_back) == repr(listed({name: item})):  # as text, NaN equals itself
                continue
        raise InputError(
            f"{key}.{name} cannot be written to config.yaml as it is: {repr(item)[:60]}. Arguments must be "
            "numbers, text, lists, or dicts with text or numbers for keys; bind anything else inside a "
            "factory or a subclass."
        )
    return listed(arguments)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that `_Loader` or another YAML reader would take for something else."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if not data.replace("\n", "").isprintable() else "|" if "\n" in data else None
        return self.represent_scalar(f"{_TAG}str", data, style=style)

    def represent_float(self, data: float) -> yaml.ScalarNode:
        if abs(data) >= 1e16 and data not in (float("inf"), float("-inf")):  # 1e+16 would read as an integer
            return self.represent_scalar(f"{_TAG}float", f"{data:.1f}")
        return super().represent_float(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


class _Loader(Composer, CParser, SafeConstructor, BaseResolver):
    """Parses with libyaml, and notes each key's line. It composes in Python, where depth can be limited."""

    def __init__(self, text: str, source: str, key: str, is_file: bool) -> None:
        self.places: dict[str, str] = {}
        self._source = source
        self._key = key
        self._is_file = is_file
        self.inside_argument = _INSIDE_ARGUMENT
        self._depth = 0
        self._count = 0
        self._given = re.sub(r"\r\n?", "\n", text).rstrip("\x1a")
        self._text = _STRAY_BLANKS.sub(lambda found: found["kept"] or " " * len(found[0]), self._given)
        if control := yaml.reader.Reader.NON_PRINTABLE.search(self._text):
            line = self._text.count("\n", 0, control.start())
            raise self._error(line, "this is not text. Save the file as UTF-8.")
        CParser.__init__(self, self._text)
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        BaseResolver.__init__(self)

    def read(self) -> Any:
        """Parse the text's single document, and return its value."""
        nodes: list[Any] = []
        try:
            while self.check_node():
                nodes.append(self.get_node())
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        nodes = [node for node in nodes if node.value != "" or node.style]
        if len(nodes) > 1:
            raise self._error(nodes[1].start_mark.line, "a second document starts here. Keep one to a file.")
        whole = self._given.strip()
        if not self._is_file and whole and not (nodes and _holds_all(nodes[0], whole)):
            return whole
        return self._value(nodes[0], "", 0) if nodes else None

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Refuse a tag, deep nesting and a colour that would be lost, and otherwise compose as usual."""
        event: Any = self.peek_event()
        line = event.start_mark.line
        if self._depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)
        if getattr(event, "tag", None):
            raise self._error(line, "YAML tags are not supported. Write a plain value.")
        is_empty = isinstance(event, yaml.ScalarEvent) and not (event.value or event.style)
        if self._is_file and is_empty and (colour := _BARE_COLOUR.match(self._text, event.end_mark.index)):
            problem = f"{colour[1]} would be a comment. Put it in quotes, or a space after the #."
            raise self._error(line, problem)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        line = error.problem_mark.line if error.problem_mark else 0
        rest = self._text.split("\n", line)[-1].lstrip(" ")
        if rest.startswith(("\t", "\xa0")):
            return self._error(line, _INDENTED)
        if rest.startswith("```"):
            return self._error(line, "``` marks a block in Markdown, and is not YAML. Remove such lines.")
        return self._error(line, f"{error.problem}. Check the indentation, colons and quotes.")

    def _value(self, node: yaml.Node, path: str, depth: int) -> Any:
        line = node.start_mark.line
        if depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)
        self._count += 1
        if self._count > MAX_VALUES:
            raise self._error(line, f"there are more than {MAX_VALUES:,} values once aliases are expanded.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, path, depth + 1) for item in node.value]
        try:
            return self._scalar(node)
        except ValueError as error:
            raise self._error(line, f"{path[:-1]}: {error}" if path else str(error)) from None

    def _scalar(self, node: yaml.Node) -> Any:
        if node.tag in _MISTAKES:
            raise ValueError(f"{node.value} {_MISTAKES[node.tag]}")
        if node.tag in (f"{_TAG}int", f"{_TAG}float"):
            node.value = node.value.replace("\u2212", "-")
        if node.tag == f"{_TAG}float" and "e" in node.value.lower():
            exact = Decimal(node.value)
            if exact == int(exact):  # so that `steps: 1e6` is a count
                return int(exact)
        return self.construct_object(node)

    def _mapping(self, node: yaml.MappingNode, path: str, depth: int) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        values: dict[Any, Any] = {}
        typed_keys = self.inside_argument.search(f"{self._key}.{path}")
        for key, item in node.value:
            line = key.start_mark.line
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(line, "a key must be a plain name.")
            name = key.value
            if name.startswith("\xa0") and not key.style:
                raise self._error(line, _INDENTED)
            if typed_keys and not key.style and _TYPED_KEY.fullmatch(name):
                name = self._scalar(key)
            if name == "<<":
                sources = self._value(item, path, depth + 1)
                for source in sources if isinstance(sources, list) else [sources]:
                    if not isinstance(source, dict):
                        raise self._error(line, "`<<` must be given a mapping.")
                    merged = source | merged
            elif name in values:
                raise self._error(line, f"'{key.value}' is given twice. Keep one.")
            else:
                self.places[path + key.value] = self._place(line)
                values[name] = self._value(item, f"{path}{key.value}.", depth + 1)
        return merged | values

    def _place(self, line: int) -> str:
        return f"{self._source}, line {line + 1}" if self._is_file else self._source

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self._place(line)}: {message}")


def _holds_all(node: yaml.Node, text: str) -> bool:
    """Tell whether YAML kept all of `text`. It drops a part of plain text such as `#ff0000` or `room #2`."""
    return not isinstance(node, yaml.ScalarNode) or bool(node.style) or node.value == text


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(float, _Dumper.represent_float)
for _tag, _pattern in _RESOLVERS.items():
    for _kind in (_Loader, _Dumper):
        _kind.add_implicit_resolver(_tag, re.compile(rf"(?:{_pattern})\Z"), None)
