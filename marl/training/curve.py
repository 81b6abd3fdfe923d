"""One run's learning curve. Pillow draws it, since matplotlib would add half a second to each run."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from marl.config.common import Config
from marl.config.constraints import limit_text, limited_key
from marl.config.datasets import paths_of
from marl.config.metric import GAIN, RETURN, Metric, number_text, shown_metrics
from marl.config.pools import side_keys
from marl.config.tasks import TASK, tasks_with_curves
from marl.files import atomic

Rows = list[dict[str, float]]

# In pixels of a canvas that is halved at the end, which smooths the lines.
_WIDTH = 1920
_LEFT = 220
_RIGHT = 1820
_HEADER = 200
_PANEL = 640
_GAP = 120  # between panels
_FONT_SIZE = 36
_TASK_COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#000000",
    "#8C6D31",
    "#5E3C99",
    "#888888",
)
_LIMIT_COLOUR = "#C1121F"


class _Line(NamedTuple):
    key: str
    label: str
    colour: str
    dot_radius: int = 0


class _Panel(NamedTuple):
    title: str
    lines: list[_Line]
    is_share: bool = False
    limit: float | None = None
    has_legend: bool = False


def draw_curve(rows: Rows, config: Config, path: Path) -> None:
    """Draw a panel each for the score, the return and any win rate and each limit; with no env, the loss."""
    panels = _panels(rows, config)
    image = Image.new("RGB", (_WIDTH, _HEADER + len(panels) * (_PANEL + _GAP) + 30), "white")
    pen = ImageDraw.Draw(image)
    env = config.env or config.eval_env or ""
    task = " + ".join(Path(path).name for path in paths_of(config.dataset))
    task = task or (Path(env).name if ".py:" in env else env)
    method = config.label or config.algo.rpartition(":")[2]
    _write(pen, _WIDTH / 2, 50, f"{method} on {task}, seed {config.seed}", "mm")
    right: float = _RIGHT
    for line in reversed(panels[0].lines):
        _write(pen, right, _HEADER - 85, f"— {line.label}", "rm", line.colour)
        right -= pen.textlength(f"— {line.label}", _font()) + 50
    for i, panel in enumerate(panels):
        _draw_panel(pen, panel, rows, top=_HEADER + i * (_PANEL + _GAP))
    _write(pen, (_LEFT + _RIGHT) / 2, image.height - 60, "steps" if config.dataset else "env steps", "mm")
    with atomic(path) as temporary:
        image.reduce(2).save(temporary, format="png")


def _panels(rows: Rows, config: Config) -> list[_Panel]:
    if not (config.env or config.eval_env):
        return [_Panel("loss", [_Line("loss", "training", "#0072B2")])]
    logged = {key: value for row in rows for key, value in row.items()}
    panels = []
    for metric in shown_metrics(Metric.parse(config.metric), logged) or [Metric()]:
        title = f"team return ({config.team_reward} over agents)" if metric.name == RETURN else metric.title
        if metric.name == RETURN and GAIN in logged:
            title += f": {number_text(logged[GAIN], 3, '+')} over the baseline"
        panels.append(_Panel(title, _lines(metric.key, logged), metric.is_win_rate))
    for name, limit in config.limits.items():
        title = f"{name} (sum over the episode), {limit_text(limit)}"
        lines = _lines(limited_key(name, limit), logged)
        panels.append(_Panel(title, lines, limit.share is not None, limit.bound))
    for name, key in list(side_keys(config.teams).items())[1:]:
        training, evaluation = _lines(Metric().key, {})
        lines = [training._replace(key=f"{name}/{training.key}"), evaluation._replace(key=key)]
        panels.append(_Panel(f"return of the side {name}", lines))
    return panels + _task_panels(config)


def _task_panels(config: Config) -> list[_Panel]:
    """Show the score on each task, with as many tasks in a panel as there are colours."""
    metric = Metric.parse(config.metric)
    names = tasks_with_curves(config.tasks, config.eval_tasks)
    colours = cycle(_TASK_COLOURS)
    lines = [_Line(f"{TASK}{name}/{metric.key}", name, next(colours), dot_radius=6) for name in names]
    most = len(_TASK_COLOURS)
    return [
        _Panel(
            f"{metric.title} on each task, greedy",
            lines[first : first + most],
            metric.is_win_rate,
            has_legend=True,
        )
        for first in range(0, len(lines), most)
    ]


def _lines(key: str, logged: dict[str, float]) -> list[_Line]:
    """List the lines for an evaluation's `key`: training's, its own and any baseline's."""
    name = key.removeprefix("eval_")
    lines = [_Line(name, "training, with exploration", "#888888")]
    lines += [_Line(f"baseline_{name}", "baseline", "#E69F00")] if f"baseline_{name}" in logged else []
    return [*lines, _Line(key, "evaluation, greedy", "#0072B2", dot_radius=9)]


def _draw_panel(pen: ImageDraw.ImageDraw, panel: _Panel, rows: Rows, top: int) -> None:
    curves = {
        line: [(row["step"], row[line.key]) for row in rows if math.isfinite(row.get(line.key, math.nan))]
        for line in panel.lines
    }
    values = [value for curve in curves.values() for _, value in curve]
    values += [] if panel.limit is None else [panel.limit]
    levels = ticks(0, 1) if panel.is_share else ticks(min(values, default=0), max(values, default=1))
    last_step = max([1, *(row["step"] for row in rows)])
    bottom = top + _PANEL
    x_of = _scale(0, last_step, _LEFT, _RIGHT)
    y_of = _scale(levels[0], levels[-1], bottom, top)

    _write(pen, _LEFT, top - 35, panel.title, "lm")
    for level in levels:
        pen.line([(_LEFT, y_of(level)), (_RIGHT, y_of(level))], "#E4E4E4", 2)
        _write(pen, _LEFT - 20, y_of(level), f"{level:.0%}" if panel.is_share else f"{level:,.7g}", "rm")
    for step in (step for step in ticks(0, last_step) if step <= last_step and step % 1 == 0):
        pen.line([(x_of(step), top), (x_of(step), bottom)], "#E4E4E4", 2)
        _write(pen, x_of(step), bottom + 25, f"{step:,.0f}", "mm")
    if panel.limit is not None:
        pen.line([(_LEFT, y_of(panel.limit)), (_RIGHT, y_of(panel.limit))], _LIMIT_COLOUR, 4)
        _write(pen, _RIGHT + 8, y_of(panel.limit), "limit", "lm", _LIMIT_COLOUR)
    for line, curve in curves.items():
        points = [(x_of(step), y_of(value)) for step, value in curve]
        pen.line(points, line.colour, 6 if line.dot_radius else 4)
        radius = line.dot_radius or 2
        for x, y in points:
            pen.ellipse([x - radius, y - radius, x + radius, y + radius], line.colour)
    for i, line in enumerate(panel.lines if panel.has_legend else ()):
        _write(pen, _LEFT + 20, top + 35 + 45 * i, f"— {line.label}", "lm", line.colour)


def ticks(low: float, high: float) -> list[float]:
    """Choose a few round, evenly spaced numbers that cover the range from `low` to `high`."""
    if high - low <= 1e-6 * abs(high):
        margin = abs(high) / 10 or 1
        return ticks(low - margin, high + margin)
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    gap = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= (high - low) / 6)
    return list(gap * np.arange(math.floor(low / gap), math.ceil(high / gap) + 1))


def _scale(low: float, high: float, first_pixel: int, last_pixel: int) -> Callable[[float], float]:
    return lambda value: first_pixel + (value - low) / (high - low) * (last_pixel - first_pixel)


def _write(
    pen: ImageDraw.ImageDraw, x: float, y: float, text: str, anchor: str, colour: str = "black"
) -> None:
    pen.text((x, y), " ".join(text.splitlines()), colour, _font(), anchor)


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Load the font of the reports' figures, which has far more alphabets than Pillow's own."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    return ImageFont.truetype(
        Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", _FONT_SIZE
    )
