"""Rows and numbers of CSV files, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from marl.config.text_file import decode
from marl.errors import InputError

NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
SAMPLED_ROWS = 100  # the rows in which a header and the delimiter are looked for
_DELIMITERS = ",;\t"
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,' \u00a0\u202f])[0-9]{3}(?:\1[0-9]{3})*")


class Row(NamedTuple):
    """A row's number as a spreadsheet shows it, and its cells without the empty ones at the end."""

    number: int
    cells: list[str]


def read_columns(
    path: str | Path, kinds: Mapping[str, type], optional: Collection[str] = ()
) -> list[tuple[int, dict[str, Any]]]:
    """Read each row below the header, as its row number and its values by column name.

    Args:
        path: A file whose header has these names, in any order and case. Other columns are left out.
        kinds: `str`, `int` or `float` for each column's lower-case name.
        optional: The columns that a file need not have.
    """
    required = [name for name in kinds if name not in optional]

    def is_header(row: Row) -> bool:
        return set(required) <= {cell.lower() for cell in row.cells}

    with reading(path):
        delimiter = find_delimiter(path, is_header)
        rows = read_rows(path, delimiter)
        header = next(filter(is_header, itertools.islice(rows, SAMPLED_ROWS)), None)
        if header is None:
            raise ValueError(f"no row names all of the columns {', '.join(required)}. Add such a header.")
        names = [cell.lower() for cell in header.cells]
        kinds = {name: kind for name, kind in kinds.items() if name in names}
        for name in kinds:
            if names.count(name) > 1:
                raise ValueError(f"row {header.number} names the column '{name}' twice. Keep one.")
        body = list(itertools.filterfalse(is_header, rows))  # files that were joined repeat their header
        for row in body:
            if len(row.cells) > len(names):
                raise ValueError(
                    f"row {row.number} has {len(row.cells)} columns, and the header has {len(names)}. "
                    f"Put quotes around a cell that holds {delimiter!r}, and give each column a name."
                )
        numbers = Numbers()
        readers = {str: _text, int: numbers.read_whole, float: numbers.read}
        # The fractions come first, since their decimal mark says what a whole number such as 5.000 means.
        columns = {
            name: [readers[kinds[name]](row, names.index(name)) for row in body]
            for name in sorted(kinds, key=lambda name: kinds[name] is not float)
        }
        numbers.check_unambiguous(delimiter)
        return [(row.number, {name: columns[name][i] for name in kinds}) for i, row in enumerate(body)]


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn the ValueErrors of this module, and failures to read, into InputErrors that name the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a CSV file.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def find_delimiter(path: str | Path, is_expected: Callable[[Row], bool]) -> str:
    """Choose comma, semicolon or tab: whichever makes the most of the first rows look as expected."""

    def expected_rows(delimiter: str) -> int:
        return sum(map(is_expected, itertools.islice(read_rows(path, delimiter), SAMPLED_ROWS)))

    return max(_DELIMITERS, key=expected_rows)


def read_rows(path: str | Path, delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    raw = Path(path).read_bytes()
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("this is a workbook or an archive. Save the sheet as CSV.")
    lines = io.StringIO(decode(raw), newline="")
    number = 0
    try:
        for number, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(number, cells)
    except csv.Error as error:
        raise ValueError(f"row {number + 1} is not CSV ({error}). Look for an unclosed quote.") from None


class Numbers:
    """Reads the numbers of one file, which has decimal points or decimal commas but never both."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[Row, int]] = {}  # the first cell with each mark
        self._separators: dict[str, tuple[Row, int]] = {}  # the same for those taken to separate thousands
        self._could_be_thousands = True  # as long as every number with a mark is like 1,250

    def read(self, row: Row, column: int) -> float:
        """Read the number in a cell, whose column counts from 0. 85% is 0.85."""
        cell = _cell(row, column)
        digits = cell.removesuffix("%").rstrip()
        if not NUMBER.fullmatch(digits):
            raise ValueError(
                f"{_place(row, column)}: {cell[:40]!r} is not a number. "
                "Write one such as 0.25 or -1e-3, with no thousands separators."
            )
        for mark in ".,":
            if mark in digits:
                self._first.setdefault(mark, (row, column))
                self._could_be_thousands = self._could_be_thousands and bool(_THOUSANDS.fullmatch(digits))
        if len(self._first) > 1:
            raise ValueError(
                f"row {self._first['.'][0].number} has a decimal point and row {self._first[','][0].number} "
                "a decimal comma. Use one of them throughout, and no thousands separators."
            )
        value = float(digits.replace(",", ".").replace("\u2212", "-"))
        if not math.isfinite(value):
            raise ValueError(f"{_place(row, column)}: {cell[:40]} is too large. Scale the numbers.")
        return value / 100 if cell.endswith("%") else value

    def read_whole(self, row: Row, column: int) -> int:
        """Read a whole number, such as 5000, 5000.0, 5e3 or, unless the comma is the decimal mark, 5,000."""
        cell = _cell(row, column)
        grouped = _GROUPED.fullmatch(cell)
        if grouped and grouped[1] not in self._first:
            self._separators.setdefault(grouped[1], (row, column))
            return int(cell.replace(grouped[1], ""))
        value = self.read(row, column)
        if value % 1:
            raise ValueError(
                f"{_place(row, column)}: {cell[:40]} is not a plain whole number. "
                "Write one such as 5000, with no thousands separators."
            )
        return int(value)

    def check_unambiguous(self, delimiter: str) -> None:
        """Refuse marks that could all separate thousands, unless they are the usual ones with `delimiter`."""
        usual = "," if delimiter == ";" else "."
        for mark, (row, column) in self._first.items():
            if mark in self._separators or (mark != usual and self._could_be_thousands):
                row, column = self._separators.get(mark, (row, column))
                raise ValueError(
                    f"{_place(row, column)}: {row.cells[column]} could be a decimal or a grouped number. "
                    "Drop the thousands separators, or show one more decimal place."
                )


def _text(row: Row, column: int) -> str:
    return unicodedata.normalize("NFC", _cell(row, column))  # an é is one letter, however it was typed


def _cell(row: Row, column: int) -> str:
    if column >= len(row.cells) or not row.cells[column]:
        raise ValueError(f"{_place(row, column)}: the cell is empty. Fill it in, or remove the row.")
    return row.cells[column]


def _place(row: Row, column: int) -> str:
    return f"row {row.number}, column {column + 1}"
