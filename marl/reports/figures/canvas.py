"""What all figures share: their size and fonts, each method's look, bands and legends."""

from __future__ import annotations

import io
import itertools
import textwrap
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from marl.reports.arrangement import Arrangement
from marl.reports.formulas import Formulas, typeset

Look = dict[str, Any]  # the colour, marker and dashes of a line
Looks = dict[str, Look]  # by method

COLUMN = 3.3  # the width in inches of one column of a paper
PAGE = 6.75  # and of both
# Okabe and Ito's colours, which the colour-blind can tell apart, and then three of Paul Tol's.
COLORS: tuple[str, ...] = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
COLORS += ("#882255", "#999933", "#332288")
_MARKERS = "os^Dv<>PX"
_DASHES = ("-", (0, (4, 1.2)), (0, (1, 1)), (0, (4, 1, 1, 1)))
_SETTINGS: dict[str, Any] = {
    **{"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "legend.title_fontsize": 7},
    **{"xtick.labelsize": 7, "ytick.labelsize": 7, "lines.linewidth": 1.2, "lines.markersize": 3},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25},
    **{"axes.linewidth": 0.6, "grid.linewidth": 0.6, "xtick.major.width": 0.6, "ytick.major.width": 0.6},
    **{"legend.frameon": False, "legend.columnspacing": 1.4, "legend.handlelength": 2.6},
    **{"text.parse_math": False, "pdf.fonttype": 42, "savefig.dpi": 300, "axes.formatter.useoffset": False},
}
PAPER: list[str | dict[str, Any]] = ["default", _SETTINGS]
"""For `matplotlib.style.context`, so that a figure does not depend on the user's own settings."""


class PaperFigure(Figure):
    """A figure that keeps its fonts whoever saves it, and shows in a notebook without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with style.context(PAPER):
            super().savefig(*arguments, **options)

    def to_bytes(self, format: str, **options: Any) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format=format, **options)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png", dpi=150)


def method_looks(arrangement: Arrangement) -> Looks:
    """Choose each method's look for all figures. A colour that the style gives to one goes to no other."""
    chosen = {color.lower() for color in arrangement.colors.values()}
    colors = itertools.cycle([color for color in COLORS if color.lower() not in chosen] or COLORS)
    return {
        method: {
            "color": arrangement.colors.get(method) or next(colors),
            "marker": _MARKERS[n % len(_MARKERS)],
            "linestyle": _DASHES[n % len(_DASHES)],
        }
        for n, method in enumerate(arrangement.methods)
    }


@style.context(PAPER)
def typeset_maths(figure: Figure, formulas: Formulas) -> None:
    """Have matplotlib typeset these formulas wherever the figure shows them, and nothing else."""
    if not formulas:
        return

    def escaped(text: Text) -> str:
        return typeset(text.get_text(), formulas, lambda plain: plain.replace("$", r"\$"), str)

    for axes in figure.axes:
        labels = axes.get_yticklabels()
        if any("$" in label.get_text() for label in labels):  # each drawing takes these from the axis again
            axes.set_yticks(axes.get_yticks(), list(map(escaped, labels)), parse_math=True)
    for text in figure.findobj(Text):
        if "$" in text.get_text() and not text.get_parse_math():
            text.set(text=escaped(text), parse_math=True)


def one_panel(height: float, title: str) -> tuple[PaperFigure, Axes]:
    """Make a figure one column wide, whose panel keeps its `height` however long the title is."""
    lines = textwrap.wrap(title, 46, max_lines=4, placeholder=" …")
    figure = PaperFigure(figsize=(COLUMN, height + 0.13 * len(lines)), layout="constrained")
    if lines:
        figure.suptitle("\n".join(lines), fontsize=8)
    return figure, figure.subplots()


def draw_band(axes: Axes, x: np.ndarray, estimates: np.ndarray, look: Look, opacity: float) -> None:
    """Draw a line through `x [points]` within its band, from the value and both ends `[points, 3]`."""
    value, low, high = estimates.T
    every = max(1, len(x) // 8)
    earlier = sum(line.get_marker() != "None" for line in axes.lines)
    first_marker = earlier * max(1, every // 7) % every
    # The first method lies on top, since authors list their own first.
    axes.plot(x, value, markevery=(first_marker, every), zorder=2 + 0.4 / (1 + earlier), **look)
    if len(x) > 1:
        axes.fill_between(x, low, high, color=look["color"], alpha=opacity, linewidth=0)
    else:
        axes.vlines(x, low, high, color=look["color"])


def add_legend(figure: Figure, entries: dict[str, Look], title: str | None = None) -> None:
    """Add one legend below all panels, in as few rows as fit. The figure grows to make room for it."""
    handles = [Line2D([], [], **look) for look in entries.values()]
    for rows in range(1, len(entries) + 1):
        columns = -(-len(entries) // rows)
        legend = figure.legend(handles, [""] * len(entries), loc="outside lower center", ncols=columns)
        legend.set_title(title or "")
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set_text(textwrap.fill(label, 46))  # given above, a label such as `_a` would be dropped
        box = legend.get_window_extent()
        if columns == 1 or box.width < figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)
