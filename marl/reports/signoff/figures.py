"""The figures of both pages. They are narrow, so that they can be read on a phone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator

from marl.reports.figures import canvas
from marl.reports.figures.canvas import Look, PaperFigure

POLICY: Look = {"color": canvas.COLORS[0]}
RIVAL: Look = {"color": "#6b6b6b", "linestyle": (0, (3, 1.2))}
_RED = "#c5302a"
_LIMIT: Look = {"color": _RED, "linewidth": 1}
_VERDICTS = {"pass": "#3f9c69", "fail": _RED, "undecided": "#e0a526"}
_WIDTH = 3.0  # in inches
_HEIGHT = 1.65
_MOST_LABELS = 50  # beyond that, only every few agents are named
_MOST_CHOICES = 10
_LINE = 16  # characters of a label


class Bar(NamedTuple):
    """A labelled value, with its text, any interval, and any verdict for its colour."""

    label: str
    value: float
    text: str
    low: float = np.nan
    high: float = np.nan
    verdict: str = ""


@style.context(canvas.PAPER)
def bars(
    rows: Sequence[Bar], what: str, limit: Bar | None = None, in_percent: bool = False, look: Look = POLICY
) -> PaperFigure:
    """Draw a bar for each row, with its text on the right, and a line at any `limit`."""
    labels = [_two_lines(row.label) for row in rows]
    pitch = (
        0.27 if any(row.verdict or "\n" in label for row, label in zip(rows, labels, strict=True)) else 0.17
    )
    figure, axes = canvas.one_panel(0.6 + pitch * len(rows), "")
    places = range(len(rows))
    axes.barh(
        places,
        [row.value for row in rows],
        0.62,
        color=[_VERDICTS.get(row.verdict, look["color"]) for row in rows],
    )
    for y, row in enumerate(rows):
        if np.isfinite(row.high - row.low) and row.high > row.low:
            axes.plot([row.low, row.high], [y, y], color="#222222", linewidth=0.8, marker="|", markersize=4)
        weight = "bold" if row.verdict == "fail" else "normal"
        axes.text(1.03, y, row.text, va="center", weight=weight, transform=axes.get_yaxis_transform())
    axes.axvline(0, color="#222222", linewidth=0.6)
    if limit:
        axes.axvline(limit.value, color="#222222", linewidth=1, linestyle=(0, (3, 1.5)))
        above = axes.get_xaxis_transform()
        axes.text(limit.value, 1.02, limit.text, ha="center", va="bottom", fontsize=7, transform=above)
    axes.set_yticks(places, labels, fontsize=8)
    axes.set(xlabel=what, ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(False, axis="y")
    axes.set_axisbelow(True)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(_percent_tick if in_percent else _tick)
    return figure


@style.context(canvas.PAPER)
def gains(values: np.ndarray) -> PaperFigure:
    """Draw a histogram of the episodes' gains, with the losses in red."""
    figure, axes = _panel("policy's score less rival's", "episodes")
    width = (max(values.max(), 0) - min(values.min(), 0)) / 24 or 1.0
    places = np.sign(values) * (np.ceil(np.abs(values) / width) - 0.5)  # so that no bar straddles 0
    centres, counts = np.unique(places, return_counts=True)
    colors = [POLICY["color"] if x > 0 else _RED if x < 0 else RIVAL["color"] for x in centres]
    axes.bar(centres * width, counts, width * np.where(centres, 0.9, 0.45), color=colors)
    axes.axvline(0, color="#222222", linewidth=0.8)
    axes.update_datalim([(-2 * width, 0), (2 * width, 0)])
    axes.autoscale_view()
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    thick = {"linewidth": 5, "solid_capstyle": "butt"}
    canvas.add_legend(
        figure, {"policy did worse": thick | {"color": _RED}, "policy did better": thick | POLICY}
    )
    return figure


@style.context(canvas.PAPER)
def histograms(own: np.ndarray, rival: np.ndarray | None, what: str, counted: str) -> PaperFigure:
    """Draw how both sides' values are spread. A few whole numbers get a bar each."""
    figure, axes = _panel(what, counted)
    both = own if rival is None else np.concatenate([own, rival])
    margin = 0.5 * (np.ptp(both) <= 1e-9 * np.abs(both).max())  # for values that differ only by rounding
    edges = np.linspace(both.min() - margin, both.max() + margin, 25)
    if (both == both.round()).all() and np.ptp(both) < 30:
        edges = np.arange(both.min(), both.max() + 2) - 0.5
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.stairs(np.histogram(own, edges)[0], edges, fill=True, alpha=0.3, **POLICY)
    axes.stairs(np.histogram(own, edges)[0], edges, linewidth=1.2, **POLICY)
    if rival is not None:
        axes.stairs(np.histogram(rival, edges)[0], edges, linewidth=1.2, **RIVAL)
        canvas.add_legend(figure, {"policy": POLICY, "rival": RIVAL})
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure


@style.context(canvas.PAPER)
def costs(own: np.ndarray, rival: np.ndarray, limit: float | None) -> PaperFigure:
    """Draw both sides' episodes from the lowest cost to the highest, in red where over the limit."""
    figure, axes = _panel("episodes, from lowest to highest", "")
    edges = np.linspace(0, 1, len(own) + 1)
    axes.stairs(np.sort(own), edges, baseline=None, linewidth=1.4, **POLICY)
    axes.stairs(np.sort(rival), edges, baseline=None, linewidth=1.2, **RIVAL)
    entries = {"policy": POLICY, "rival": RIVAL}
    if limit is not None:
        above = np.maximum(np.sort(own), limit)
        axes.stairs(above, edges, baseline=limit, fill=True, color=_RED, alpha=0.25, linewidth=0)
        axes.axhline(limit, **_LIMIT)
        entries["limit"] = _LIMIT
    axes.use_sticky_edges = False
    axes.set_xlim(0, 1.01)
    axes.xaxis.set_major_formatter(_percent_tick)
    canvas.add_legend(figure, entries)
    return figure


@style.context(canvas.PAPER)
def lines(
    series: Mapping[str, tuple[np.ndarray, Look]],
    limit: float | None = None,
    span: tuple[float, float] | None = None,
) -> PaperFigure:
    """Draw values `[T]` that each hold for one step. The vertical axis covers at least `span`."""
    figure, axes = _panel("step", "", 1.45)
    entries = {}
    for label, (values, look) in series.items():
        axes.stairs(values, np.arange(len(values) + 1), baseline=None, linewidth=1.2, **look)
        entries[label] = look
    if limit is not None:
        axes.axhline(limit, **_LIMIT)
        entries["limit"] = _LIMIT
    if span:
        axes.update_datalim([(0, end) for end in span])
    axes.use_sticky_edges = False
    axes.margins(x=0.01)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    canvas.add_legend(figure, entries)
    return figure


@style.context(canvas.PAPER)
def heat_map(
    values: np.ndarray, agents: Sequence[str], span: tuple[float, float], is_choice: bool, what: str = "step"
) -> PaperFigure:
    """Draw `values [T, N]` as a row of colours for each agent. NaN is left hatched."""
    every = -(-len(agents) // _MOST_LABELS)
    named = agents[::every]
    figure, axes = _panel(what, "", max(0.55 + (0.135 if len(named) <= 16 else 0.1) * len(named), 1.65))
    low, high = span
    colors: Colormap
    if is_choice and high - low < _MOST_CHOICES:
        colors = ListedColormap(["#e8e8e8", *canvas.COLORS][: int(high - low) + 1])
        scale = Normalize(low - 0.5, high + 0.5)
    elif low < 0 < high:
        colors = colormaps["PuOr"]
        scale = Normalize(-max(-low, high), max(-low, high))
    else:
        colors = colormaps["YlGnBu" if high > 0 else "YlOrBr_r"]  # so that 0 is pale
        scale = Normalize(low, high if high > low else low + 1)
    extent = (0, len(values), len(agents) - 0.5, -0.5)
    picture = axes.imshow(values.T, colors, scale, aspect="auto", extent=extent, interpolation_stage="rgba")
    if len(values) <= 400 or is_choice:
        picture.set_interpolation("nearest")
    axes.patch.set(hatch="//////", edgecolor="#cccccc")
    axes.grid(False)
    if len(agents) <= 16:
        axes.hlines(np.arange(1, len(agents)) - 0.5, 0, len(values), color="white", linewidth=0.7)
    labels = [_shortened(name, _LINE) for name in named]
    axes.set_yticks(range(0, len(agents), every), labels, fontsize=7 if len(named) <= 16 else 6)
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ticks = MaxNLocator(_MOST_CHOICES if is_choice else 4, integer=is_choice, min_n_ticks=1)
    shrink = min(1, 1.8 / figure.get_figheight())
    key = figure.colorbar(
        picture, pad=0.02, shrink=shrink, anchor=(0, 1), ticks=ticks, format=FuncFormatter(_tick)
    )
    key.outline.set_visible(False)
    return figure


@style.context(canvas.PAPER)
def panels(title: str, shown: Mapping[str, np.ndarray], agents: Sequence[str]) -> PaperFigure:
    """Draw the team's `[T]` or the agents' `[T, N]` values one above another, as a figure for a paper."""
    figure = PaperFigure(figsize=(canvas.PAGE, 0.6 + 1.5 * len(shown)), layout="constrained")
    looks = [{"color": canvas.COLORS[i % len(canvas.COLORS)]} for i in range(len(agents))]
    for axes, (label, series) in zip(figure.subplots(len(shown), sharex=True), shown.items(), strict=True):
        marker = "o" if len(series) <= 60 else ""
        for values, look in (
            zip(series.T, looks, strict=True) if series.ndim == 2 else [(series, {"color": "k"})]
        ):
            axes.plot(values, marker=marker, **look)
        axes.set_ylabel(label, parse_math=True)
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.align_ylabels()
    figure.suptitle(title)
    if len(agents) <= len(canvas.COLORS):
        canvas.add_legend(figure, dict(zip(agents, looks, strict=True)))
    return figure


def _panel(across: str, up: str, height: float = _HEIGHT) -> tuple[PaperFigure, Axes]:
    figure, axes = canvas.one_panel(height, "")
    figure.set_figwidth(_WIDTH)
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    for axis, most in ((axes.xaxis, 5), (axes.yaxis, 4)):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_tick)
    return figure, axes


def _shortened(name: str, most: int) -> str:
    """Leave out the middle of a long name, since similar names tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"


def _two_lines(name: str) -> str:
    """Break a long name after a space or an underscore, or else wherever it must."""
    if len(name) <= _LINE:
        return name
    name = _shortened(name, 2 * _LINE)
    cut = max((i for i in range(len(name) - _LINE, _LINE + 1) if name[i - 1] in " _"), default=_LINE)
    return f"{name[:cut].rstrip()}\n{name[cut:]}"


def _percent_tick(value: float, _: object) -> str:
    return f"{100 * value:z.10g}%"


def _tick(value: float, _: object) -> str:
    return f"{value:z,.10g}".replace("-", "−")
