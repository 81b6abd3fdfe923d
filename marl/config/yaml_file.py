"""Read YAML as people write and save it, and refuse what is ambiguous."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from marl.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # after aliases are expanded

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_NUMBER = re.compile(rf"[-+]?(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?P<exponent>[eE][-+]?[0-9]{{1,3}})?")
_PREFIXED = re.compile(r"[-+]?0(?:x[0-9a-fA-F]+|o[0-7]+|b[01]+)")
_GROUPED = re.compile(r"[-+]?[0-9][0-9.]*(?:[,' \u00a0\u202f][0-9][0-9.]*)+(?:[eE][-+]?[0-9]+)?")
_WORDS = {
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    **dict.fromkeys(["", "~", "null"], None),
    **dict.fromkeys([".inf", "+.inf"], float("inf")),
    "-.inf": float("-inf"),
    ".nan": float("nan"),
}
# Settings and arguments have names. Only the keys of a mapping inside an argument may be numbers or booleans.
_INSIDE_ARGUMENT = re.compile(r"_args\.[^.]+\.")
_TYPED_KEY = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?|true|false")
_BARE_COLOUR = re.compile(r"[ \t]+(#[0-9a-fA-F]{6})[ \t]*$", re.MULTILINE)
# Tabs and no-break spaces that libyaml would refuse or take for text, though they look like nothing.
_BLANK_LINE = re.compile(r"^[\t\xa0][ \t\xa0]*(?=#|$)", re.MULTILINE)
_BLANKS = re.compile(r"(?<=:)[ \t\xa0]+|(?<![ \t\xa0])[ \t\xa0]++(?=#|$)", re.MULTILINE)
_INDENTED = "a tab or no-break space is used to indent. Indent with spaces."


@dataclass
class Document:
    """A mapping, and where each of its dotted keys was written."""

    values: dict[str, Any]
    places: dict[str, str] = field(default_factory=dict)


def read_mapping(path: Path) -> Document:
    """Read a file that holds `key: value` lines."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a YAML file.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a config file.")
    reader = _Reader(str(path), "", is_file=True)
    # Bytes of another encoding do no harm in a comment; in a value they are refused.
    values = reader.read(data.decode(json.detect_encoding(data), errors="replace"))
    if not isinstance(values, dict | None):
        raise InputError(
            f"{path}, line 1: expected `key: value` lines, with a space after each colon, "
            "such as `algo: qmix`."
        )
    return Document(values or {}, reader.places)


def read_value(text: str, source: str, key: str = "") -> Any:
    """Read one value, such as the right side of `--set KEY=VALUE`. A `#` in plain text starts no comment.

    Args:
        source: What messages call the place of the text.
        key: The dotted key that the value is for.
    """
    return _Reader(source, key, is_file=False).read(text)


def dump(values: dict[str, Any]) -> str:
    """YAML that `read_mapping` reads back to the same values."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def as_stored(arguments: dict[str, Any], key: str) -> Any:
    """`arguments` as a config file will give them back: tuples are lists. Any other change is refused."""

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
    def represent_str(self, data: str) -> yaml.ScalarNode:
        try:
            plain = _plain_scalar(data) == data and data.replace("\n", "").isprintable()
        except ValueError:
            plain = False
        style = '"' if not plain else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=style)

    def represent_float(self, data: float) -> yaml.ScalarNode:
        if abs(data) >= 1e16 and data not in (float("inf"), float("-inf")):  # 1e+16 would read as an integer
            return self.represent_scalar("tag:yaml.org,2002:float", f"{data:.1f}")
        return super().represent_float(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(float, _Dumper.represent_float)


def _plain_scalar(text: str) -> Any:
    if text.lower() in _WORDS or text == "None":
        return _WORDS.get(text.lower())
    number = text.replace("\u2212", "-")
    if _INTEGER.fullmatch(number):
        if re.match(r"[-+]?0[0-9_]", number):
            raise ValueError(f"{text} could be octal or decimal. Drop the leading zero, or quote it as text.")
        return int(number)
    if _PREFIXED.fullmatch(number):
        return int(number, 0)
    if match := _NUMBER.fullmatch(number):
        exact = Decimal(number)
        return int(exact) if match["exponent"] and exact == int(exact) else float(number)
    if _GROUPED.fullmatch(number):
        raise ValueError(
            f"{text} could be a decimal, a grouped number or a list. "
            "Write 0.5, 1_000 or [1, 2], or quote it as text."
        )
    if text[0] in "“”‘’„":
        raise ValueError(f"{text} has curly quotes. Use straight quotes, or none.")
    return text


def _holds_all(node: yaml.Node, text: str) -> bool:
    """False for plain text of which YAML would drop a part, such as `#ff0000` or `room #2`."""
    return not isinstance(node, yaml.ScalarNode) or bool(node.style) or node.value == text.strip()


class _Reader:
    def __init__(self, source: str, key: str, is_file: bool) -> None:
        self.places: dict[str, str] = {}
        self._source, self._key, self._is_file, self._count = source, key, is_file, 0

    def read(self, text: str) -> Any:
        text = _BLANK_LINE.sub("", re.sub(r"\r\n?", "\n", text).rstrip("\x1a"))
        try:
            documents = yaml.compose_all(self._checked(text), yaml.CSafeLoader)
            nodes = [node for node in documents if node.value != "" or getattr(node, "style", "")]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            tabbed = re.match(rf"(?:.*\n){{{line}}} *[\t\xa0]", text)
            problem = _INDENTED if tabbed else f"{error.problem}. Check the indentation, colons and quotes."
            raise self._error(line, problem) from None
        if len(nodes) > 1:
            raise self._error(nodes[1].start_mark.line, "a second document starts here. Keep one to a file.")
        if not self._is_file and text.strip() and not (nodes and _holds_all(nodes[0], text)):
            return text.strip()
        return self._value(nodes[0], "", 0) if nodes else None

    def _checked(self, text: str) -> str:
        """The text with plain spaces between its scalars. Tags are refused, and so is deep nesting."""
        if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
            line = text.count("\n", 0, control.start())
            raise self._error(line, "this is not text. Save the file as UTF-8.")
        spaced = _BLANKS.sub(lambda blanks: " " * len(blanks[0]), text)
        characters, depth = list(spaced), 0
        for event in yaml.parse(spaced, yaml.CSafeLoader):
            assert event.start_mark and event.end_mark
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            self._check_depth(depth, event.start_mark.line)
            if getattr(event, "tag", None):
                raise self._error(event.start_mark.line, "YAML tags are not supported. Write a plain value.")
            if isinstance(event, yaml.ScalarEvent):
                start, end = event.start_mark.index, event.end_mark.index
                if event.style in ("|", ">"):
                    start = text.find("\n", start)  # the content begins below the header
                characters[start:end] = text[start:end]
                if self._is_file and start == end and (colour := _BARE_COLOUR.match(spaced, end)):
                    problem = f"{colour[1]} would be a comment. Put it in quotes, or a space after the #."
                    raise self._error(event.start_mark.line, problem)
        return "".join(characters)

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(line, f"values nest more than {MAX_DEPTH} deep, or an alias holds itself.")

    def _value(self, node: yaml.Node, path: str, depth: int) -> Any:
        line = node.start_mark.line
        self._check_depth(depth, line)
        self._count += 1
        if self._count > MAX_VALUES:
            raise self._error(line, f"there are more than {MAX_VALUES:,} values once aliases are expanded.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, path, depth + 1) for item in node.value]
        if "\ufffd" in node.value:
            raise self._error(line, "the text is in an unknown encoding. Save the file as UTF-8.")
        try:
            return node.value if getattr(node, "style", None) else _plain_scalar(node.value)
        except ValueError as error:
            raise self._error(line, f"{path[:-1]}: {error}" if path else str(error)) from None

    def _mapping(self, node: yaml.MappingNode, path: str, depth: int) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        values: dict[Any, Any] = {}
        typed_keys = _INSIDE_ARGUMENT.search(f"{self._key}.{path}")
        for key, item in node.value:
            line = key.start_mark.line
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(line, "a key must be a plain name.")
            name = key.value
            if name.startswith("\xa0") and not key.style:
                raise self._error(line, _INDENTED)
            if typed_keys and not key.style and _TYPED_KEY.fullmatch(name):
                name = _plain_scalar(name)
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
