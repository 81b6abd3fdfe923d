"""The maths in a style's labels. Only these formulas are typeset, and any other dollar sign stays text."""

from __future__ import annotations

import base64
import html
import io
import re
from collections.abc import Callable, Collection
from functools import cache

from matplotlib import mathtext, style

Formulas = Collection[str]  # each with its dollar signs


def find(label: str) -> list[str]:
    """Give the `$...$` parts of a label. Raise a ValueError for one that cannot be typeset."""
    found = re.findall(r"\$[^$]+\$", label)
    for formula in found:
        if not formula.isprintable():
            raise ValueError(f"{formula!r} lost a backslash to its double quotes. Use single quotes.")
        try:
            mathtext.MathTextParser("path").parse(formula)
        except ValueError:
            raise ValueError(
                f"{formula} is not maths that matplotlib can typeset. Check its commands and braces."
            ) from None
    return found


def typeset(text: str, formulas: Formulas, plain: Callable[[str], str], maths: Callable[[str], str]) -> str:
    """Pass the `formulas` in `text` through `maths`, and the rest through `plain`."""
    if not formulas:
        return plain(text)
    # Wrapping a label may have put a line break into its formula.
    patterns = (r"\s*".join(map(re.escape, "".join(formula.split()))) for formula in formulas)
    parts = re.split(f"({'|'.join(patterns)})", text)
    return "".join(maths(" ".join(part.split())) if i % 2 else plain(part) for i, part in enumerate(parts))


def to_html(text: str, formulas: Formulas) -> str:
    """Escape `text`, and show its formulas as pictures, so that a page needs no script."""
    return typeset(text, formulas, html.escape, _picture)


@cache
def _picture(formula: str) -> str:
    file = io.BytesIO()
    with style.context("default"):
        mathtext.math_to_image(formula, file, dpi=220, format="png")
    data = base64.b64encode(file.getvalue()).decode()
    look = "zoom: .5; width: auto; margin: 0; vertical-align: middle"
    return f'<img alt="{html.escape(formula)}" style="{look}" src="data:image/png;base64,{data}">'
