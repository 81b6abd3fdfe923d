"""The files of a report, and the one HTML page that shows them all."""

from __future__ import annotations

import base64
from html import escape

from marl.reports.figures.canvas import COLUMN, PaperFigure, typeset_maths
from marl.reports.formats import Table
from marl.reports.formulas import Formulas, to_html

_DOCUMENT = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{body}
</body>
</html>
"""
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; }
h1, h2, h3, p { overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc; }
img { width: 29rem; max-width: 100%; vertical-align: top; margin: 0 1rem 1rem 0; }
img.wide { width: 59.3rem; margin-right: 0; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; margin-bottom: 1rem; }
th, td { padding: .25rem .7rem; text-align: left; vertical-align: top; border-bottom: 1px solid #e3e3e3; }
th { border-color: #555; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
#problems, #warnings { background: #fff4e0; }
"""


class Page:
    """What is added goes on the page, and into files of its own. Nothing is rendered before `files`."""

    def __init__(self, formulas: Formulas = ()) -> None:
        self._formulas = formulas
        self.figures: dict[str, PaperFigure] = {}
        self.tables: dict[str, Table] = {}
        self._parts: list[str | tuple[str, str]] = []  # HTML, or a figure's name and description

    def say(self, text: str, tag: str = "p") -> None:
        self._parts.append(f"<{tag}>{to_html(text, self._formulas)}</{tag}>")

    def table(self, table: Table, tag: str = "h2") -> None:
        if not table.rows:
            return
        table.formulas = self._formulas
        self.say(table.title, tag)
        self.say(table.caption)
        self._parts.append(f'<div class="scroll">{table.to_html()}</div>')
        self.tables[table.name] = table

    def figure(self, name: str, figure: PaperFigure, description: str) -> None:
        typeset_maths(figure, self._formulas)
        self._parts.append((name, description))
        self.figures[name] = figure

    def files(self) -> dict[str, bytes]:
        """Render each file, and give its content by its path within the report."""
        files: dict[str, bytes] = {}
        for name, table in self.tables.items():
            texts = {"csv": table.to_csv(), "md": table.to_markdown(), "tex": table.to_latex()}
            files |= {f"tables/{name}.{suffix}": text.encode() for suffix, text in texts.items()}
        for name, figure in self.figures.items():
            files[f"figures/{name}.png"] = figure.to_bytes("png")
            figure.set_layout_engine("none")  # laid out once is enough
            files[f"figures/{name}.pdf"] = figure.to_bytes("pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("constrained")
        parts = []
        for part in self._parts:
            if not isinstance(part, str):
                name, description = part
                part = image(self.figures[name], files[f"figures/{name}.png"], description)
            parts.append(part)
        return files | {"report.html": document("marl-run report", parts).encode()}


def document(title: str, parts: list[str], style: str = "") -> str:
    """Put pieces of HTML into a page, with more rules of `style`."""
    return _DOCUMENT.format(title=escape(title), style=_STYLE + style, body="\n".join(parts))


def image(figure: PaperFigure, png: bytes, description: str) -> str:
    """Write an `img` element that holds the picture itself."""
    wide = ' class="wide"' if figure.get_figwidth() > COLUMN else ""
    data = base64.b64encode(png).decode()
    return f'<img{wide} alt="{escape(description)}" src="data:image/png;base64,{data}">'
