"""Optuna's median rule, as a callback."""

from __future__ import annotations

from marl.store.folder import RunFolder
from marl.sweeps.folder import curve_of
from marl.training.callbacks import Callback

_LEAST_RIVALS = 3
_GRACE = 0.25  # the share of a run in which it is never pruned


def pruner(run: RunFolder, rivals: list[dict[int, float]]) -> Callback:
    """The verdict rests on the run's metrics file alone, so a resumed run gets the same one."""

    def callback(row: dict[str, float]) -> bool:
        return "eval_return_mean" in row and is_behind(curve_of(run), rivals, run.config().steps)

    return callback


def is_behind(curve: dict[int, float], rivals: list[dict[int, float]], steps: int) -> bool:
    """Whether the best return so far is below the rivals' median at the curve's last step."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rule = optuna.pruners.MedianPruner(_LEAST_RIVALS, int(steps * _GRACE), n_min_trials=_LEAST_RIVALS)
    study = optuna.create_study(direction="maximize", pruner=rule)
    for rival in rivals:
        study.add_trial(optuna.trial.create_trial(value=rival[max(rival)], intermediate_values=rival))
    trial = study.ask()
    for step, value in curve.items():
        trial.report(value, step)
    return trial.should_prune()
