"""Cross-play of some policies, and the files that show it."""

from __future__ import annotations

import csv
import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from marl.api.names import named
from marl.config.metric import number_text
from marl.errors import InputError
from marl.evaluation.cross_play import CrossPlay, play_all
from marl.files import TEMPORARY, as_text, nearest_existing, new_path, publish, write_error

_LONGEST_LABEL = 40


def cross_play(
    policies: Iterable[str | Path],
    out: str | Path | None = None,
    *,
    episodes: int = 20,
    seed: int = 0,
    sample: bool = False,
    **settings: Any,
) -> CrossPlay:
    """Play each policy with each, in every seating, in the env of the first run or export.

    Args:
        policies: Runs, `RUN@STEP`, exports, rules as `file.py:function`, or "random".
        out: A new folder, for `cross_play.png`, `cross_play.csv` and `cross_play.json`.
        episodes: Episodes for each pair and seating.
        sample: Draw actions as in training, instead of acting greedily.
        settings: The env's keys, such as `env` and `env_args`.
    """
    if isinstance(policies, str | os.PathLike):
        raise InputError("cross_play takes a list of policies, such as [run_a, run_b].")
    path = None if out is None else new_path(out, "--out", folder=True)
    given = named({key: value for key, value in settings.items() if value is not None})
    result = play_all([os.fspath(policy) for policy in policies], episodes, seed, sample, given)
    if path:
        _write(result, path)
    return result


def short_names(policies: list[str]) -> list[str]:
    """Drop the folders that all the policies' paths begin with."""
    levels = zip(*(Path(name).parts[:-1] for name in policies), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return [str(Path(*Path(name).parts[shared:])) for name in policies]


def gap_text(result: CrossPlay) -> str:
    """Put the gap between own and other partners into a sentence."""
    word = "With" if result.role == "partners" else "Against"
    ends = " to ".join(number_text(end, sign="+") for end in result.interval or ())
    interval = f" (95% interval over {result.interval_over} {ends})" if ends else ""
    return (
        f"{word} itself {number_text(result.own)}, and {word.lower()} the others "
        f"{number_text(result.others)}. Gap {number_text(result.gap, sign='+')}{interval}."
    )


def _write(result: CrossPlay, folder: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(TEMPORARY, ".cross-play-", nearest_existing(folder.parent)) as place:
            staging = Path(place)
            (staging / "cross_play.json").write_text(json.dumps(asdict(result), indent=1) + "\n")
            with (staging / "cross_play.csv").open("w", newline="", encoding="utf-8") as file:
                names = list(map(as_text, result.policies))
                rows = ([name, *row] for name, row in zip(names, result.returns, strict=True))
                csv.writer(file).writerows([["policy", *names], *rows])
            _draw(result, staging / "cross_play.png")
            publish(sorted(staging.iterdir()), folder)
    except OSError as error:
        raise write_error(folder, error) from error


def _draw(result: CrossPlay, path: Path) -> None:
    from matplotlib import style
    from matplotlib.figure import Figure

    returns = np.array(result.returns)
    names = [name[-_LONGEST_LABEL:] for name in short_names(result.policies)]
    side = 3.5 + 0.4 * len(names) + 0.06 * max(map(len, names))
    with style.context(["default", {"text.parse_math": False, "font.size": 8}]):
        figure = Figure(figsize=(side + 1, side), layout="constrained")
        axes = figure.subplots()
        image = axes.imshow(returns, cmap="viridis")
        for (row, column), value in np.ndenumerate(returns):
            colour = "black" if value - returns.min() > 0.6 * np.ptp(returns) else "white"
            axes.text(column, row, number_text(value, 3), ha="center", va="center", color=colour)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=result.role.removesuffix("s"), ylabel="policy")
        figure.colorbar(image, label="mean team return", shrink=0.8)
        figure.suptitle(gap_text(result).replace(". Gap", ".\nGap"))
        figure.savefig(path, dpi=150)
