"""A table as CSV, Markdown, LaTeX and HTML. Whatever a cell holds comes out as text."""

from __future__ import annotations

import csv
import html
import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from marl.reports.statistics import Estimate

Cell = str | int | float | Estimate

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # after a line break they would be read as its options
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$", "–": "--"},
}


@dataclass
class Table:
    """Rows of cells under their columns' headings. `name` is the stem of the table's files."""

    name: str
    title: str
    caption: str
    columns: list[str]
    rows: list[list[Cell]]

    @property
    def note(self) -> str:
        """The caption on one line, since a name in it may have a line break."""
        return " ".join(self.caption.split())

    def texts(self, escape: Callable[[str], str]) -> list[list[str]]:
        """The heading, then the rows."""
        rows: list[list[Cell]] = [[*self.columns], *self.rows]
        return [[escape(" ".join(text(cell).split())) for cell in row] for row in rows]


def text(cell: Cell) -> str:
    """A cell for reading: numbers have three or four digits, and an interval follows in brackets."""
    if isinstance(cell, str | int):
        return f"{cell:,}" if isinstance(cell, int) else cell
    numbers = [x for x in (cell if isinstance(cell, Estimate) else [cell]) if not math.isnan(x)]
    if not numbers:
        return "–"
    size = max(map(abs, numbers))
    digits = max(1, 2 - math.floor(math.log10(size / 2))) if size > 1e-12 else 2
    value, *ends = (f"{x:z.{digits}f}".replace("-", "−") for x in numbers)
    return f"{value} [{', '.join(ends)}]" if ends else value


def as_csv(table: Table) -> str:
    """The table at full precision, with three columns for each estimate."""

    def fields(cell: Cell) -> list[str]:
        if isinstance(cell, str):  # a spreadsheet would run these as formulas
            return [f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell]
        return [
            "" if math.isnan(x) else f"{x:.10g}" for x in (cell if isinstance(cell, Estimate) else [cell])
        ]

    heading = []
    for column, cell in zip(table.columns, table.rows[0], strict=True):
        name = column.lower().replace(" ", "_")
        heading += [name, f"{name}_low", f"{name}_high"] if isinstance(cell, Estimate) else [name]
    file = io.StringIO()
    csv.writer(file).writerows([heading, *([x for cell in row for x in fields(cell)] for row in table.rows)])
    return file.getvalue().replace("\r\n", "\n")


def as_markdown(table: Table) -> str:
    """The table in GitHub's Markdown, with its caption below."""

    def escape(cell: str) -> str:
        return re.sub(r"[\\`*_|~$]|\](?=\()", r"\\\g<0>", html.escape(cell, quote=False))

    heading, *rows = (f"| {' | '.join(row)} |" for row in table.texts(escape))
    return "\n".join([heading, "|---" * len(table.columns) + "|", *rows, "", escape(table.note), ""])


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package, with the caption as a comment."""
    heading, *rows = (
        " & ".join(row) + r" \\" for row in table.texts(lambda cell: cell.translate(str.maketrans(_LATEX)))
    )
    sides = "".join("l" if isinstance(cell, str) else "r" for cell in table.rows[0])
    lines = [f"% {table.note}", rf"\begin{{tabular}}{{{sides}}}", r"\hline", heading, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def as_html(table: Table) -> str:
    """A `table` element, without the caption."""
    heading, *rows = table.texts(html.escape)
    kinds = ["" if isinstance(cell, str) else ' class="number"' for cell in table.rows[0]]

    def line(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}{k}>{c}</{tag}>' for k, c in zip(kinds, cells, strict=True))}</tr>\n"

    body = "".join(line(row, "td") for row in rows)
    return f'<table id="{table.name}">\n<thead>{line(heading, "th")}</thead>\n<tbody>\n{body}</tbody></table>'
