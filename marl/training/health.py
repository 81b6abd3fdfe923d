"""Tell from a run's numbers that it has gone wrong. Nothing here changes them."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from marl.config.common import Config
from marl.errors import NotFinite, RunError
from marl.files import atomic
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder

Row = dict[str, float]

_VALUE_KEYS = ("q_mean", "value_mean")
_TOO_LARGE = 100  # times the largest return that the run has seen
_ROWS_TO_WARN = 3
NO_BETTER, FELL = "The final policy is no better than random", "The final policy is far below the best"
UNTRAINED = (
    "The run ended before its first update, so the policy is untrained. Raise `steps`, or lower "
    "`warmup_steps` or `num_envs`: replay waits for episodes to end."
)
FAULTY_BATCH = "nonfinite_batch.npz"
ABOUT_THE_END = (NO_BETTER, FELL, UNTRAINED)  # these lapse when a run is extended


class ValueWatch:
    """Notices when values, or their errors, stay far beyond anything that the rewards could add up to."""

    def __init__(self, config: Config) -> None:
        self._horizon, self._reward = 1 / max(1 - config.gamma, 1e-4), config.reward
        self._largest = 0.0 if config.env or config.eval_env else math.inf
        self._streak, self._warned = 0, False

    def add(self, row: Row) -> list[str]:
        """Take the next row of metrics. Gives a warning, once, after some rows that are out of bounds."""
        for kind in ("", "eval_"):
            if f"{kind}return_mean" in row:  # time limits bootstrap, so a value spans the discount's horizon
                episodes = max(1.0, self._horizon / row[f"{kind}length_mean"])
                self._largest = max(self._largest, 1.0, abs(row[f"{kind}return_mean"]) * episodes)
        if "loss" not in row or self._warned:
            return []
        limit = _TOO_LARGE * (self._largest or math.inf) * max(1.0, abs(self._reward.scale))
        largest_error = 10 * (_TOO_LARGE if self._reward.standardise else limit)
        limits = {"loss": largest_error**2, **dict.fromkeys(_VALUE_KEYS, limit)}
        beyond = [key for key, most in limits.items() if abs(row.get(key, 0.0)) > most]
        self._streak = self._streak + 1 if beyond else 0
        if self._streak < _ROWS_TO_WARN:
            return []
        self._warned = True
        return [
            f"The values have exploded: {beyond[0]} is {row[beyond[0]]:.3g} at step {row['step']:,}, far "
            "beyond what the rewards allow. If the inputs are in raw units, set obs.standardise=true. "
            "Otherwise lower `lr` or `gamma`."
        ]


def verdicts(evaluations: list[Row], random_returns: tuple[float, ...]) -> list[str]:
    """Warnings about the last of a run's `evaluations`, given random play's returns on the same episodes."""
    last, best = evaluations[-1], max(evaluations, key=lambda row: row["eval_return_mean"])
    final, peak, random = last["eval_return_mean"], best["eval_return_mean"], float(np.mean(random_returns))
    random_error = float(np.std(random_returns)) / math.sqrt(len(random_returns))
    found = []
    if final <= random + math.hypot(_standard_error(last), random_error):
        found.append(
            f"{NO_BETTER}: it scores {final:.4g}, and random play {random:.4g}, over "
            f"{last['eval_episodes']} episodes. Train for longer, and see what `marl-run check-env` says."
        )
    noise = 3 * math.hypot(_standard_error(last), _standard_error(best))
    if peak > random and peak - final > max(noise, 0.2 * (peak - random)):
        found.append(
            f"{FELL}: it scores {final:.4g}, after {peak:.4g} at step {best['step']:,}. Give "
            "`--checkpoint best` to eval and export, or train again with a lower `lr`."
        )
    return found


def _standard_error(evaluation: Row) -> float:
    return evaluation["eval_return_std"] / math.sqrt(evaluation["eval_episodes"])


def explained(error: NotFinite, step: int, folder: RunFolder) -> RunError:
    """The error that ends a run whose numbers are not finite. The batch at fault is saved in its folder."""
    lines = [f"Training stopped at step {step:,}. {error}"]
    if error.batch:
        with (
            suppress(RunError),
            atomic(folder.path / FAULTY_BATCH) as temporary,
            temporary.open("wb") as file,
        ):
            np.savez(file, allow_pickle=False, **error.batch)
            lines.append(f"The batch is in {folder.path / FAULTY_BATCH}.")
    saved = Checkpoints(folder.checkpoints).last_step()
    lines.append(
        "There is no checkpoint yet." if saved is None else f"The last checkpoint is of step {saved:,}."
    )
    return RunError("\n".join(lines))
