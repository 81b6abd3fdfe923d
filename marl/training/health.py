"""Tell from a run's numbers that it has gone wrong. Nothing here changes them."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from marl.config.common import Config
from marl.config.metric import Metric
from marl.errors import NotFinite, RunError
from marl.files import atomic
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl.training.final import beats
from marl_envs import TeamSpec
from marl_envs.check.bounds import wide_bounds

Row = dict[str, float]

_VALUE_KEYS = ("q_mean", "value_mean")
_TOO_LARGE = 100  # times the largest return that the run has seen
_ROWS_TO_WARN = 3
NO_BETTER = "The final policy is no better than random"
UNTRAINED = (
    "The run ended before its first update, so the policy is untrained. Raise `steps`, or lower "
    "`warmup_steps` or `num_envs`: replay waits for episodes to end."
)
FAULTY_BATCH = "nonfinite_batch.npz"


class ValueWatch:
    """Notices when values, or their errors, stay far beyond anything that the rewards could add up to."""

    def __init__(self, config: Config) -> None:
        self._horizon = 1 / max(1 - config.gamma, 1e-4)
        self._reward = config.reward
        self._largest = 0.0 if config.env or config.eval_env else math.inf
        self._streak = 0
        self._warned = False

    def add(self, row: Row) -> list[str]:
        """Check the next row of metrics. Return a warning, once, after several rows out of bounds."""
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


def no_better_than_random(final: Row, random: Row, metric: Metric, spec: TeamSpec) -> list[str]:
    """Warn if the `final` policy's evaluation does not beat that of `random` play on the same episodes."""
    if metric.key not in final or metric.key not in random or beats(final, random, metric):
        return []
    advice = wide_bounds(spec) or "Train for longer, and see what `marl-run check-env` says."
    return [
        f"{NO_BETTER}: it has {metric.text(final[metric.key])}, and random play "
        f"{metric.text(random[metric.key])}, over {final['eval_episodes']} episodes. "
        + " ".join(advice.splitlines())
    ]


def explained(error: NotFinite, step: int, folder: RunFolder) -> RunError:
    """Build the error for a run whose numbers are not finite, and save the batch at fault in its folder."""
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
