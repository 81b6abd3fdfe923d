"""One run's learning curve. Pillow draws it, since matplotlib would add half a second to each run."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from marl.config.common import Config
from marl.config.metric import RETURN, Metric, shown_metrics
from marl.files import atomic

Rows = list[dict[str, float]]

# In pixels of a canvas that is halved at the end, which smooths the lines.
_WIDTH = 1920
_LEFT = 220
_RIGHT = 1840
_HEADER = 150
_PANEL = 640
_GAP = 120  # between panels
_FONT_SIZE = 36


class _Line(NamedTuple):
    key: str
    label: str
    colour: str
    dot_radius: int = 0


class _Panel(NamedTuple):
    title: str
    lines: list[_Line]
    is_share: bool = False


def draw_curve(rows: Rows, config: Config, path: Path) -> None:
    """Draw a panel each for the score, the return and any win rate or, with no env, for the loss."""
    panels = _panels(rows, config)
    image = Image.new("RGB", (_WIDTH, _HEADER + len(panels) * (_PANEL + _GAP) + 30), "white")
    pen = ImageDraw.Draw(image)
    env = config.env or config.eval_env or ""
    task = Path(config.dataset or env).name if config.dataset or ".py:" in env else env
    method = config.label or config.algo.rpartition(":")[2]
    _write(pen, _WIDTH / 2, 50, f"{method} on {task}, seed {config.seed}", "mm")
    for i, line in enumerate(reversed(panels[0].lines)):
        _write(pen, _RIGHT - 420 * i, _HEADER - 35, f"— {line.label}", "rm", line.colour)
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
        training = _Line(metric.key.removeprefix("eval_"), "training, with exploration", "#888888")
        evaluation = _Line(metric.key, "evaluation, greedy", "#0072B2", dot_radius=9)
        panels.append(_Panel(title, [training, evaluation], metric.is_win_rate))
    return panels


def _draw_panel(pen: ImageDraw.ImageDraw, panel: _Panel, rows: Rows, top: int) -> None:
    curves = {
        line: [(row["step"], row[line.key]) for row in rows if math.isfinite(row.get(line.key, math.nan))]
        for line in panel.lines
    }
    values = [value for curve in curves.values() for _, value in curve]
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
    for line, curve in curves.items():
        points = [(x_of(step), y_of(value)) for step, value in curve]
        pen.line(points, line.colour, 6 if line.dot_radius else 4)
        radius = line.dot_radius or 2
        for x, y in points:
            pen.ellipse([x - radius, y - radius, x + radius, y + radius], line.colour)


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
