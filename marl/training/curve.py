"""One run's learning curve."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl.config.common import Config
from marl.config.metric import RETURN, Metric, shown_metrics
from marl.files import atomic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRAINING = {"label": "training, with exploration", "color": "#999999", "linewidth": 1}
_EVALUATION = {"label": "evaluation, greedy", "color": "#0072B2", "marker": "o", "markersize": 4}
_LOSS = {"label": "training", "color": "#0072B2", "linewidth": 1}

Rows = list[dict[str, float]]


def draw_curve(rows: Rows, config: Config, path: Path) -> None:
    """A panel each for the score, the return and any win rate or, for a run with no env, for its loss."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    env, dataset = config.env or config.eval_env or "", config.dataset
    logged = {key: value for row in rows for key, value in row.items()}
    metrics = shown_metrics(Metric.parse(config.metric), logged) or [Metric()]
    figure = Figure(figsize=(6.4, 1.8 + 2 * len(metrics)), dpi=150, layout="constrained")
    panels = figure.subplots(len(metrics), sharex=True, squeeze=False)[:, 0]
    for axes, metric in zip(panels, metrics, strict=True):
        if env:
            _draw_metric(axes, rows, metric, config.team_reward)
        else:
            _plot(axes, rows, "loss", _LOSS)
            axes.set_ylabel("loss")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    task = Path(dataset or env).name if dataset or ".py:" in env else env
    panels[0].set_title(
        f"{config.label or config.algo.rpartition(':')[2]} on {task}, seed {config.seed}", parse_math=False
    )
    if panels[0].lines:
        panels[0].legend(frameon=False)
    panels[-1].set(xlabel="steps" if dataset else "env steps", xlim=(0, None))
    panels[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png")


def _draw_metric(axes: Axes, rows: Rows, metric: Metric, team_reward: str) -> None:
    from matplotlib.ticker import PercentFormatter

    _plot(axes, rows, metric.key.removeprefix("eval_"), _TRAINING)
    _plot(axes, rows, metric.key, _EVALUATION)
    name = f"team return ({team_reward} over agents)" if metric.name == RETURN else metric.title
    axes.set_ylabel(name, parse_math=False)
    if metric.is_win_rate:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _plot(axes: Axes, rows: Rows, key: str, look: dict[str, Any]) -> None:
    if having := [row for row in rows if key in row]:
        axes.plot([row["step"] for row in having], [row[key] for row in having], **look)
