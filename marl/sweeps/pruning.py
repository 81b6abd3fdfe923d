"""The median rule for stopping a trial early, as a callback."""

from __future__ import annotations

from statistics import median

import numpy as np

from marl.store.folder import RunFolder
from marl.sweeps.folder import curve_of
from marl.training.callbacks import Callback

_LEAST_RIVALS = 3
_GRACE = 0.25  # the share of a run in which it is never pruned


def pruner(run: RunFolder, rivals: list[dict[int, float]]) -> Callback:
    """Make a callback that stops a run which falls behind its `rivals`.

    The verdict rests on the run's metrics file alone, so a resumed run gets the same one.
    """

    def callback(row: dict[str, float]) -> bool:
        if "eval_return_mean" not in row:
            return False
        config = run.config()
        return is_behind(curve_of(run, config.metric), rivals, config.steps)

    return callback


def is_behind(curve: dict[int, float], rivals: list[dict[int, float]], steps: int) -> bool:
    """Tell whether the best score so far is below the rivals' median at the curve's last step.

    Each curve holds scores by step. A rival's is interpolated, since its rounds may have another length.
    The score at step 0 is the luck of the initial weights, and saves no trial.
    """
    step = max(curve, default=0)
    if not step or step < int(steps * _GRACE):
        return False
    spanning = [rival for rival in rivals if min(rival) <= step <= max(rival)]
    scores = [np.interp(step, list(rival), list(rival.values())) for rival in spanning]
    best = max(score for at, score in curve.items() if at)
    return len(scores) >= _LEAST_RIVALS and bool(best < median(scores))
