"""Read an embedding table from a CSV file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from marl.config import csv_file
from marl.config.csv_file import NUMBER, Row

_LARGEST_VALUE = float(np.finfo(np.float32).max)
_FORM = "Each row is an id and then its values, separated by commas, semicolons or tabs."
_ID_NAME = re.compile(r"(?:.*[ _.])?id", re.IGNORECASE)
_INDEX_NAME = re.compile(r"|index|Unnamed: [0-9]+|X|\.\.\.1")  # as pandas and R call their row numbers


def read_embeddings(path: str | Path, largest_id: int) -> np.ndarray:
    """Read the table `[largest_id + 1, E]`. Each id from 1 up needs a row; larger ids are left out."""
    with csv_file.reading(path):
        delimiter = csv_file.find_delimiter(path, _is_data)
        sample = list(itertools.islice(csv_file.read_rows(path, delimiter), csv_file.SAMPLED_ROWS))
        start = _first_data_row(sample, delimiter)
        first = sample[start]
        header = sample[start - 1].cells if start else []
        rows = itertools.islice(csv_file.read_rows(path, delimiter), start, None)
        column = _id_column(header, _margin(first))
        table = _table(rows, first, column, largest_id)
        unnamed = header and (len(header) == len(first.cells) - 1 or header[column : column + 1] == [""])
        if unnamed and _could_be_ids(table[1:, 0]):
            raise ValueError(
                f"row {first.number} and those below could start with a row number and then the id. "
                "Give each column a name in the header, and call the ids 'id'."
            )
        return table


def _margin(row: Row) -> int:
    """Count the empty cells at the start of a row."""
    return next(i for i, cell in enumerate(row.cells) if cell)


def _is_data(row: Row) -> bool:
    first, *others = row.cells[_margin(row) :]
    return bool(NUMBER.fullmatch(first)) and any(map(NUMBER.fullmatch, others))


def _first_data_row(sample: list[Row], delimiter: str) -> int:
    """Find the position of the first row below any title and header."""
    if not sample:
        raise ValueError(f"the file is empty. {_FORM}")
    margins = {i: _margin(row) for i, row in enumerate(sample) if _is_data(row)}
    if not margins:
        number, cells = sample[-1]
        raise ValueError(
            f"no row up to row {number}, {delimiter.join(cells)[:40]!r}, is all numbers. {_FORM}"
        )
    # pandas numbers the columns in its header, and leaves the cell above the ids empty.
    return min(margins, key=margins.__getitem__)


def _id_column(header: list[str], margin: int) -> int:
    """Find the id column: the first, unless that holds row numbers and the header calls the next one ids."""
    for column, name in enumerate(header[margin:], margin):
        if not _INDEX_NAME.fullmatch(name):
            return column if _ID_NAME.fullmatch(name) else margin
    return margin


def _could_be_ids(values: np.ndarray) -> bool:
    return 1 < len(values) == len(set(values)) and bool(np.all((values >= 1) & (values % 1 == 0)))


def _table(rows: Iterable[Row], first: Row, id_column: int, largest_id: int) -> np.ndarray:
    margin = _margin(first)
    width = len(first.cells)
    numbers = csv_file.Numbers()
    if width <= id_column + 1:
        raise ValueError(f"row {first.number} has no values. {_FORM}")
    table = np.zeros((largest_id + 1, width - id_column - 1), np.float32)
    found: dict[int, int] = {}  # the row of each id
    for row in rows:
        number, cells = row
        if len(cells) != width or any(cells[:margin]):
            raise ValueError(
                f"row {number} has {len(cells)} columns, and row {first.number} has {width}. Give each id "
                "the same number of values, and remove any notes below the table."
            )
        given, *values = (_float32(numbers, row, column) for column in range(id_column, width))
        if given < 0 or given % 1:
            raise ValueError(f"row {number} starts with {cells[id_column]}, which is not an id. {_FORM}")
        item = int(given)
        if item in found:
            raise ValueError(f"row {number} repeats the id {item} of row {found[item]}. Keep one.")
        if item == 0 and any(values):
            raise ValueError(
                f"row {number} gives values to id 0, which is padding. Number the ids from 1 or, if the "
                "row is a header, start it with 'id'."
            )
        found[item] = number
        if item <= largest_id:
            table[item] = values
    if missing := [i for i in range(1, largest_id + 1) if i not in found]:
        more = f" and {len(missing) - 1:,} more" if missing[1:] else ""
        raise ValueError(
            f"rows {first.number} to {number} lack the id {missing[0]}{more}, and the env's ids run up to "
            f"{largest_id}. Add a row for each, or lower the bounds of the env's spaces."
        )
    return table


def _float32(numbers: csv_file.Numbers, row: Row, column: int) -> float:
    value = numbers.read(row, column)
    if abs(value) > _LARGEST_VALUE:
        raise ValueError(
            f"row {row.number}, column {column + 1}: {row.cells[column][:40]} is too large for float32. "
            "Scale the table."
        )
    return value
