"""One run's learning curve."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from marl.config.common import Config
from marl.files import atomic

_RETURNS: dict[str, dict[str, Any]] = {
    "return_mean": {"label": "training, with exploration", "color": "#999999", "linewidth": 1},
    "eval_return_mean": {"label": "evaluation, greedy", "color": "#0072B2", "marker": "o", "markersize": 4},
}
_LOSS: dict[str, dict[str, Any]] = {"loss": {"label": "training", "color": "#0072B2", "linewidth": 1}}


def draw_curve(rows: list[dict[str, float]], config: Config, path: Path) -> None:
    """Returns against steps or, for a run with no env, its loss."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(6.4, 3.8), dpi=150, layout="constrained")
    axes = figure.subplots()
    env, dataset = config.env or config.eval_env or "", config.dataset
    for key, style in (_RETURNS if env else _LOSS).items():
        if having := [row for row in rows if key in row]:
            axes.plot([row["step"] for row in having], [row[key] for row in having], **style)
    task = Path(dataset or env).name if dataset or ".py:" in env else env
    axes.set_title(f"{config.algo} on {task}, seed {config.seed}", parse_math=False)
    axes.set(
        xlabel="steps" if dataset else "env steps",
        ylabel=f"team return ({config.team_reward} over agents)" if env else "loss",
        xlim=(0, None),
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if axes.lines:
        axes.legend(frameon=False)
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png")
