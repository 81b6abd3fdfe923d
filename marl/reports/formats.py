"""A table as CSV, Markdown, LaTeX and HTML. Whatever a cell holds comes out as text."""

from __future__ import annotations

import csv
import html
import io
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from marl.files import as_text
from marl.reports.formulas import Formulas, to_html, typeset
from marl.reports.statistics import Estimate

Cell = str | int | float | Estimate

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # after a line break they would be read as its options
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$", "–": "--", '"': "''"},
    **{"±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "∞": r"$\infty$"},
    # pdflatex knows no Greek letters in text, and methods are often named after them.
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].title().replace('Lamda', 'Lambda')}$"
        for letter in "ΓΔΘΛΞΠΣΦΨΩ"
    },
}
# A document that loads booktabs gets its rules, and any other gets plain lines.
_RULES = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))


class Result(Estimate):
    """An estimate with a text of its own, which is bold if it is the best in its column."""

    text: str = "–"
    is_best: bool = False


@dataclass
class Table:
    """One of a report's tables.

    Attributes:
        name: The stem of its files.
        title: Its heading on the page.
        caption: What its numbers are.
        columns: The columns' headings.
        rows: A list of cells for each row. An estimate is a named tuple of `value`, `low` and `high`.
        formulas: The `$...$` parts of its texts that are typeset as maths.
    """

    name: str
    title: str
    caption: str
    columns: list[str]
    rows: list[list[Cell]]
    formulas: Formulas = ()

    def to_csv(self) -> str:
        """Write the table at full precision, with three columns for each estimate."""
        heading: list[Cell] = []
        for column, cell in zip(self.columns, self.rows[0], strict=True):
            name = column.lower().replace(" ", "_")
            heading += [name, f"{name}_low", f"{name}_high"] if isinstance(cell, Estimate) else [name]
        file = io.StringIO()
        for row in [heading, *self.rows]:
            csv.writer(file, lineterminator="\n").writerow(x for cell in row for x in _csv_fields(cell))
        return file.getvalue()

    def to_markdown(self) -> str:
        """Write the table in GitHub's Markdown, with its caption below."""
        heading, *rows = (f"| {' | '.join(row)} |" for row in self._texts(self._markdown, "**{}**"))
        caption = self._markdown(_one_line(self.caption))
        return "\n".join([heading, "|---" * len(self.columns) + "|", *rows, "", caption, ""])

    def to_latex(self) -> str:
        """Write a `tabular` that needs no package, with the caption above it as a comment."""
        heading, *rows = (" & ".join(row) + r" \\" for row in self._texts(self._latex, r"\textbf{{{}}}"))
        kinds: dict[type, str] = {str: "l", Result: "c"}
        sides = "".join(kinds.get(type(cell), "r") for cell in self.rows[0])
        start = [f"% {_one_line(self.caption)}", f"{_RULES}%", rf"\begin{{tabular}}{{{sides}}}", r"\toprule"]
        return "\n".join([*start, heading, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])

    def to_html(self) -> str:
        """Write a `table` element, without the caption."""
        heading, *rows = self._texts(self._html, "<strong>{}</strong>")
        kinds = ["" if isinstance(cell, str) else ' class="number"' for cell in self.rows[0]]

        def line(cells: list[str], tag: str) -> str:
            inner = "".join(f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))
            return f"<tr>{inner}</tr>\n"

        head = line(heading, "th")
        body = "".join(line(row, "td") for row in rows)
        return f'<table id="{self.name}">\n<thead>{head}</thead>\n<tbody>\n{body}</tbody></table>'

    def __str__(self) -> str:
        return self.to_markdown()

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading a name with dollar signs as a formula.
        caption = f"<p>{self._html(self.caption)}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.to_html()}{caption}</div>'

    def _markdown(self, text: str) -> str:
        return typeset(text, self.formulas, _markdown, _markdown_maths)

    def _latex(self, text: str) -> str:
        return typeset(text, self.formulas, _latex, str)

    def _html(self, text: str) -> str:
        return to_html(text, self.formulas)

    def _texts(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """Write the cells of the heading, and then those of each row."""

        def written(cell: Cell) -> str:
            escaped = escape(_one_line(text(cell)))
            return bold.format(escaped) if isinstance(cell, Result) and cell.is_best else escaped

        return [list(map(written, self.columns)), *(list(map(written, row)) for row in self.rows)]


def text(cell: Cell) -> str:
    """Write a cell for reading: numbers have three or four digits, and an interval follows in brackets."""
    if isinstance(cell, Result):
        return cell.text
    if isinstance(cell, str | int):
        return f"{cell:,}" if isinstance(cell, int) else cell
    numbers = [x for x in (cell if isinstance(cell, Estimate) else [cell]) if not math.isnan(x)]
    if not numbers:
        return "–"
    digits = max(1, decimals(max(map(abs, numbers)) / 2))
    value, *ends = (number(x, digits) for x in numbers)
    return f"{value} [{', '.join(ends)}]" if ends else value


def decimals(size: float) -> int:
    """Count the decimal places that give a number of this size three digits."""
    return max(0, 2 - math.floor(math.log10(size))) if size > 1e-12 else 2


def number(value: float, digits: int) -> str:
    """Write a number with so many decimal places, and a true minus sign."""
    return f"{value:z.{digits}f}".replace("-", "−")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _csv_fields(cell: Cell) -> list[str]:
    if isinstance(cell, str):
        return [as_text(cell)]
    return ["" if math.isnan(x) else f"{x:.10g}" for x in (cell if isinstance(cell, Estimate) else [cell])]


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_|~$]|\](?=\()", r"\\\g<0>", html.escape(text, quote=False))


def _markdown_maths(formula: str) -> str:
    return html.escape(formula, quote=False).replace("|", r"\|")


def _latex(text: str) -> str:
    parts = re.split("(?<=-)(?=-)", text)  # two hyphens would become a dash
    return "{}".join(part.translate(str.maketrans(_LATEX)) for part in parts)
