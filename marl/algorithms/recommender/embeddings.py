"""Read an embedding table from a CSV file, as programs and spreadsheets save it."""

from __future__ import annotations

import codecs
import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from marl.errors import InputError

_NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_DELIMITERS = ",;\t"
_SAMPLED_ROWS = 100
_LARGEST_VALUE = float(np.finfo(np.float32).max)
_FORM = "Each row is an id and then its values, separated by commas, semicolons or tabs."

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells


def read_table(path: str | Path, largest_id: int) -> np.ndarray:
    """The vectors `[largest_id + 1, E]`. Each id from 1 up needs a row, and larger ids are left out."""
    try:
        return _table(_body(Path(path)), largest_id)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a CSV file.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _rows(path: Path, delimiter: str) -> Iterator[Row]:
    """The rows that are not blank, without the empty cells at their ends."""
    with path.open("rb") as raw:
        start = raw.read(4)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is a workbook or an archive. Save the sheet as CSV.")
    encoding = "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
    # Only titles hold letters, so bytes of another encoding do no harm.
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        number = 0
        try:
            for number, row in enumerate(csv.reader(file, delimiter=delimiter, skipinitialspace=True), 1):
                cells = [cell.strip() for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield number, cells
        except csv.Error as error:
            raise ValueError(f"row {number + 1} is not CSV ({error}). Look for an unclosed quote.") from None


def _margin(cells: list[str]) -> int:
    return next(i for i, cell in enumerate(cells) if cell)


def _is_data(row: Row) -> bool:
    first, *others = row[1][_margin(row[1]) :]
    return bool(_NUMBER.fullmatch(first)) and any(map(_NUMBER.fullmatch, others))


def _body(path: Path) -> Iterator[Row]:
    """The rows below any title and header."""
    samples = {mark: list(itertools.islice(_rows(path, mark), _SAMPLED_ROWS)) for mark in _DELIMITERS}
    delimiter = max(samples, key=lambda mark: sum(map(_is_data, samples[mark])))
    if not samples[delimiter]:
        raise ValueError(f"the file is empty. {_FORM}")
    if not any(map(_is_data, samples[delimiter])):
        number, cells = samples[delimiter][-1]
        raise ValueError(
            f"no row up to row {number}, {delimiter.join(cells)[:40]!r}, is all numbers. {_FORM}"
        )
    # pandas numbers the columns in its header, and leaves the cell above the ids empty.
    margin = min(_margin(row[1]) for row in samples[delimiter] if _is_data(row))
    return itertools.dropwhile(
        lambda row: not (_is_data(row) and _margin(row[1]) == margin), _rows(path, delimiter)
    )


def _table(rows: Iterator[Row], largest_id: int) -> np.ndarray:
    first, cells = next(rows)
    margin, width = _margin(cells), len(cells)
    table = np.zeros((largest_id + 1, width - margin - 1), np.float32)
    found: dict[int, int] = {}  # the row of each id
    marks: dict[str, int] = {}  # the first row with each decimal mark
    for number, cells in itertools.chain([(first, cells)], rows):  # noqa: B020 (the chain is built first)
        if len(cells) != width or any(cells[:margin]):
            raise ValueError(
                f"row {number} has {len(cells)} columns, and row {first} has {width}. Give each id the "
                "same number of values, and remove any notes below the table."
            )
        given, *values = (_number(cells[i], number, i + 1) for i in range(margin, width))
        text = "".join(cells)
        marks = {mark: number for mark in ".," if mark in text} | marks
        if len(marks) > 1:
            raise ValueError(
                f"row {marks['.']} has a decimal point and row {marks[',']} a decimal comma. Use one of "
                "them throughout, and no thousands separators."
            )
        if given < 0 or given % 1:
            raise ValueError(f"row {number} starts with {cells[margin]}, which is not an id. {_FORM}")
        if (own := int(given)) in found:
            raise ValueError(f"row {number} repeats the id {own} of row {found[own]}. Keep one.")
        if own == 0 and any(values):
            raise ValueError(
                f"row {number} gives values to id 0, which is padding. Number the ids from 1 or, if the "
                "row is a header, start it with 'id'."
            )
        found[own] = number
        if own <= largest_id:
            table[own] = values
    if missing := [i for i in range(1, largest_id + 1) if i not in found]:
        more = f" and {len(missing) - 1:,} more" if missing[1:] else ""
        raise ValueError(
            f"rows {first} to {number} lack the id {missing[0]}{more}, and the env's ids run up to "
            f"{largest_id}. Add a row for each, or lower the bounds of the env's spaces."
        )
    return table


def _number(cell: str, row: int, column: int) -> float:
    if not _NUMBER.fullmatch(cell):
        what = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        raise ValueError(f"row {row}, column {column}: {what}. Write one such as 0.25 or -1e-3.")
    value = float(cell.replace(",", ".").replace("\u2212", "-"))
    if abs(value) > _LARGEST_VALUE:
        raise ValueError(
            f"row {row}, column {column}: {cell[:40]} is too large for float32. Scale the table."
        )
    return value
