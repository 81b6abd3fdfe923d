"""Read a CSV or Parquet file into numbers, times and names, and keep track of the rows that have faults."""

from __future__ import annotations

import csv
import io
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from marl.api.importing.columns import folded
from marl.config.csv_file import SAMPLED_ROWS
from marl.config.text_file import decode
from marl.errors import InputError, one_line

_DELIMITERS = ",;\t|"
_ROWS_NAMED = 5
_MOST_LABELS = 32
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0", "on": "1", "off": "0"}
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null")
_NO_NUMBER = ("none", "-")  # which among words are words
_DECORATION = r"<[^>]*>|\x1b\[\d*m|[\W_]"  # tags, colour codes, spaces and punctuation
_RARE = 0.1
_LARGEST = float(np.finfo(np.float32).max)
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # which may as well be a decimal
_MARKS = {".": r"[-+]?[\d,' ]*\.\d+(?:[eE][-+]?\d+)?%?", ",": r"[-+]?[\d.' ]*,\d+(?:[eE][-+]?\d+)?%?"}


class Table:
    """A table's cells, and the faults found in them so far.

    Args:
        needed: Names of columns, by which a CSV's header is told from any title above it.

    Attributes:
        cells: A column for each name in the header. The index holds the rows' numbers in the file.
        bad: True for each row that has a fault.
    """

    def __init__(self, path: Path, needed: set[str]) -> None:
        try:
            with pa.input_stream(path) as stream:  # which unpacks a file such as logs.csv.gz
                raw = stream.read()
            self.cells, self._delimiter = (_parquet(raw), ",") if raw[:4] == b"PAR1" else _csv(raw, needed)
        except FileNotFoundError:
            raise InputError("there is no such file. Give a CSV or Parquet table.") from None
        except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
            raise InputError(str(error).strip() if type(error) is ValueError else one_line(error)) from None
        if self.cells.empty:
            raise InputError("the table has no rows below its header.")
        self.bad = np.zeros(len(self.cells), bool)
        self._faults: list[tuple[int, str]] = []
        self._mark: str | None = None

    def is_empty(self, column: str) -> np.ndarray:
        """Tell for each row whether its cell is blank, or says that its value is missing."""
        cells = self.cells[column]
        if not _is_text(cells):
            return np.array(cells.isna(), bool)
        cells = cells.str.lower()
        is_empty = cells.isin(_MISSING)
        is_doubtful = cells.isin(_NO_NUMBER)
        if is_doubtful.any() and cells[~is_empty & ~is_doubtful].str.match(r"\W*\d").mean() > 0.5:
            is_empty |= is_doubtful
        return np.array(is_empty, bool)

    def names(self, column: str, may_be_empty: np.ndarray | bool = False) -> np.ndarray:
        """Read a column of names. A blank one is a fault, and so is a rare other spelling of a common one."""
        codes, spellings = pd.factorize(self.cells[column].astype("str").fillna(""))
        tidy = pd.Series(spellings).str.normalize("NFKC").str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        names = np.asarray(tidy, object)[codes]
        self.fault((names == "") & np.logical_not(may_be_empty), column, "is empty")
        commonest: dict[str, tuple[str, int]] = {}
        for name, count in pd.Series(names[names != ""]).value_counts().items():
            bare = re.sub(_DECORATION, "", name).casefold() or name  # signs such as + and - differ
            usual, usual_count = commonest.setdefault(bare, (name, count))
            if count < _RARE * usual_count:
                self.fault(names == name, column, f"seems to be a misspelling of {usual!r}")
        return names

    def numbers(self, column: str) -> np.ndarray:
        """Read a column of numbers or flags, with NaN for each cell that holds neither."""
        cells = self.cells[column]
        if _is_text(cells):
            try:
                cells = self._plain(cells).astype("float64[pyarrow]")
            except ValueError:
                cells = pd.to_numeric(self._plain(cells, thoroughly=True), errors="coerce")
                cells = cells.where(~self.cells[column].str.endswith("%"), cells / 100)
        elif not pd.api.types.is_numeric_dtype(cells):
            return np.full(len(cells), np.nan)
        values = cells.to_numpy(float, na_value=np.nan)
        return np.where(np.abs(values) <= _LARGEST, values, np.nan)

    def words(
        self, column: str, numbers: np.ndarray, may_be_empty: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        """Number the words of a column, and list them. Give the `numbers` back if it mostly holds those."""
        is_empty = self.is_empty(column)
        if 2 * np.isfinite(numbers).sum() >= (~is_empty).sum():
            return numbers, []
        names = np.where(is_empty & may_be_empty, "", self.names(column, may_be_empty))
        words = sorted(set(names[~self.bad]) - {""} or set(names))
        if len(words) > _MOST_LABELS or all(re.match(r"\W*\d", word) for word in words):
            raise InputError(
                f"the column '{column}' holds text, such as {words[0][:40]!r}. Write plain numbers there, or "
                f"at most {_MOST_LABELS} different words, or leave it out with --ignore."
            )
        return pd.Index(words).get_indexer(names), words

    def times(self, columns: tuple[str, ...], form: str | None) -> tuple[np.ndarray, bool]:
        """Read the times, with NaN for a fault, and tell whether they are in seconds or in their own unit.

        Several `columns`, such as a date and a time of day, are joined.
        """
        cells = self.cells[columns[0]]
        if len(columns) == 1 and not form and np.isfinite(numbers := self.numbers(columns[0])).mean() > 0.5:
            self.fault(np.isnan(numbers), columns[0], "is not a number")
            return numbers, False
        if len(columns) > 1 or cells.dtype.kind not in "mM":
            parts = [self.cells[column].astype("str").fillna("") for column in columns]
            codes, distinct = pd.factorize(parts[0].str.cat(parts[1:], sep=" ") if parts[1:] else parts[0])
            cells = _parsed_times(pd.Series(distinct), form).take(codes)
        seconds = (cells - cells.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)
        self.fault(np.isnan(seconds), columns[0], "is not a time like the others")
        return seconds, True

    def fault(self, rows: np.ndarray, column: str, problem: str) -> None:
        """Mark the `rows`, given as flags or positions, whose cell in `column` has this `problem`."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else np.sort(rows)
        rows = rows[~self.bad[rows]]
        self.bad[rows] = True
        for row in rows[:_ROWS_NAMED]:
            cell = self.cells[column].iloc[row]
            what = "the cell is empty" if pd.isna(cell) or cell == "" else f"{str(cell)[:40]!r} {problem}"
            self._faults.append((int(self.cells.index[row]), f"column '{column}': {what}"))

    def faults(self) -> str:
        """Name the first few bad rows, one on each line."""
        first = sorted(self._faults)[:_ROWS_NAMED]
        more = int(self.bad.sum()) - len(first)
        lines = [f"  row {number}, {text}" for number, text in first]
        return "\n".join(lines + [f"  and {more:,} more"] * (more > 0))

    def _plain(self, cells: pd.Series, thoroughly: bool = False) -> pd.Series:
        """Spell numbers with a decimal point. `thoroughly` also reads flags, groups of digits and `%`."""
        self._mark = self._mark or self._decimal_mark()
        other = "," if self._mark == "." else "."
        if thoroughly:
            cells = cells.str.lower()
            if cells.isin([*_FLAGS, *_FLAGS.values(), *_MISSING]).all():  # and not off, heat and cool
                cells = cells.replace(_FLAGS)
            cells = cells.str.replace("\u2212", "-").str.rstrip("% ")
            separator = f"[{other}' \u00a0\u202f]"
            grouped = rf"[-+]?[1-9]\d{{0,2}}(?:{separator}\d{{3}})+(?:[{self._mark}]\d*)?"
            cells = cells.where(~cells.str.fullmatch(grouped), cells.str.replace(separator, "", regex=True))
        return cells if self._mark == "." else cells.str.replace(".", "?").str.replace(",", ".")

    def _decimal_mark(self) -> str:
        """Take the mark that most cells prove. One such as 1,250 proves none, and may not be all there is."""
        spread = self.cells.iloc[:: max(1, len(self.cells) // 2000)]
        cells = pd.concat([spread[column] for column in spread if _is_text(spread[column])])
        is_doubtful = cells.str.fullmatch(_THOUSANDS)
        proofs = {mark: cells[~is_doubtful].str.fullmatch(form).sum() for mark, form in _MARKS.items()}
        if any(proofs.values()):
            return max(proofs, key=proofs.__getitem__)
        usual = "," if self._delimiter == ";" else "."
        for number, cell in cells[is_doubtful & ~cells.str.contains(usual, regex=False)].items():
            raise InputError(
                f"row {number}: {cell} could be a decimal or a grouped number. "
                "Drop the thousands separators, or show one more decimal place."
            )
        return usual


def _is_text(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.StringDtype)


def _parquet(raw: bytes) -> pd.DataFrame:
    """Read a Parquet file. A named index counts among the columns, and a list becomes one for each entry."""
    cells = pd.read_parquet(io.BytesIO(raw))
    cells = cells.reset_index(drop=not any(cells.index.names))
    columns: dict[str, pd.Series] = {}
    for name, column in cells.items():
        if column.dtype == object and len(column) and isinstance(column.iloc[0], np.ndarray):
            entries = pd.DataFrame([() if entry is None else entry for entry in column])
            columns |= {f"{name}_{i}": entry for i, entry in entries.items()}
        else:
            is_plain = column.dtype.kind in "biufmM"
            columns[str(name)] = column if is_plain else column.astype("str").fillna("").str.strip()
    return pd.DataFrame(columns).set_axis(cells.index + 1)


def _csv(raw: bytes, needed: set[str]) -> tuple[pd.DataFrame, str]:
    """Read a CSV file's cells as text, and give its delimiter too."""
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x89HDF")):
        raise ValueError("this is a workbook, an archive or an HDF5 file. Give a table as CSV or Parquet.")
    text = decode(raw)
    if not text.strip():
        raise ValueError("the file is empty.")

    def headers(delimiter: str) -> list[tuple[int, int, int, str]]:
        rows = csv.reader(
            io.StringIO(text[:1_000_000], newline=""), delimiter=delimiter, skipinitialspace=True
        )
        return [
            (len(needed & set(map(folded, row))), len(row), -skipped, delimiter)
            for skipped, row in enumerate(itertools.islice(rows, SAMPLED_ROWS))
        ]

    # The header is the row with most of the needed names and, failing that, the first of the widest rows.
    *_, skipped, delimiter = max(itertools.chain(*map(headers, _DELIMITERS)), default=(0, ","))
    cells = pd.read_csv(
        io.StringIO(text, newline=None),
        sep=delimiter,
        header=None,
        skiprows=-skipped,
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells = cells.fillna("").apply(lambda column: column.str.strip()).set_axis(cells.index + 1 - skipped)
    header = cells.iloc[0]
    cells = cells[(cells != header).any(axis=1) & (cells != "").any(axis=1)]  # joined files repeat a header
    for position in np.flatnonzero(header == ""):
        is_row_numbers = position == 0 and cells[0].str.fullmatch(r"\d+").all()  # as pandas and R write them
        if (cells[position] != "").any() and not is_row_numbers:
            raise ValueError(f"column {position + 1} has no name in row {header.name}. Give it one.")
    header = header[header != ""]
    for name in header[header.map(folded).duplicated()]:
        raise ValueError(f"row {header.name} names the column '{name}' twice. Keep one.")
    return cells[header.index].set_axis(list(header), axis=1), delimiter


def _parsed_times(cells: pd.Series, form: str | None) -> pd.Series:
    """Parse dates and times in the one form that fits most of them."""
    example = str(cells.iloc[len(cells) // 2])
    if not form and re.fullmatch(r"\d+:\d\d(:[\d.]+)?", example):
        return pd.to_timedelta(cells.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True), errors="coerce")
    if form or re.match(r"\d{4}\D", example):
        forms = {form or "ISO8601"}
    else:
        with warnings.catch_warnings(action="ignore"):
            guesses = (guess_datetime_format(example, dayfirst=first) for first in (True, False))
            forms = {guess for guess in guesses if guess and not guess.startswith("%m.")}
    try:
        readings = {
            each: pd.to_datetime(cells, format=each, errors="coerce", utc=True) for each in sorted(forms)
        }
    except ValueError as error:
        raise InputError(f"--time-format: {error}.") from None
    most = max((times.count() for times in readings.values()), default=0)
    best = {each: times for each, times in readings.items() if times.count() == most}
    if not most:
        raise InputError(
            f"{example[:40]!r} is neither a number nor a time in a known form. Name the column of times with "
            "--time, or give their form, as in --time-format '%d/%m/%Y %H:%M'."
        )
    first, *others = best.values()
    if not all(first.equals(other) for other in others):
        options = " or ".join(f"--time-format '{each}'" for each in best)
        raise InputError(f"the time {example!r} may begin with the day or with the month. Give {options}.")
    return first
