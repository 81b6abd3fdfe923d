"""Move the limits' Lagrange multipliers, so that the greedy policy ends a little inside each limit.

The exploring policy's costs can be far from those of the greedy one, which is the one delivered. So some
greedy episodes are played at fixed steps, and a PI controller (Stooke et al. 2020) acts on log λ:

    spread = the root mean square of the episodes' distances from the limit, smoothed
    target = limit − min(spread / 4, |limit| / 2)
    e      = clip((mean cost − target) / min(spread, |target|), −1, 2)
    I     += 0.25 e, or half of that where e < 0
    λ      = exp(I + 0.5 e)

What the clip cuts off a single spike is added to the next trials' errors, so that rare large costs count in
full. Nothing here has a unit. Under a limit on a share, an episode's cost is 1 if it is above the bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from marl.config.common import Config
from marl.evaluation.summary import Evaluation
from marl.runners.collector import FIRST_TRAINING_SEED
from marl.streams import stream
from marl_envs.limits import Limit

if TYPE_CHECKING:
    from marl.learners.penalties import Penalised

_TRIALS = 50  # in a run, unless they would lie more than `_LONGEST_GAP` steps apart
_LONGEST_GAP = 25_000
_SHARE = 0.15  # of a run's steps, which its trials play on top
_MOST_EPISODES = 64  # in one trial
_INTEGRAL = 0.25
_EASING = 0.5  # a multiplier falls more slowly than it rises, so noisier costs keep further from their limit
_PROPORTIONAL = 0.5
_RANGE = -5.0, 5.0  # of the integral
_SMOOTHING = 0.7
_MARGIN = 0.25
_MOST_OWED = 20.0


@dataclass
class Multiplier:
    """The state of one limit's controller.

    Attributes:
        square: The smoothed mean square of the episodes' distances from the limit.
        charged: The sum of all the costs in training, at the last trial.
        owed: The error that the clip has cut off, and that later trials have not yet taken on.
        was_clipped: Whether the last trial's own error was above the clip.
    """

    value: float = 1.0
    integral: float = 0.0
    square: float | None = None
    charged: float = 0.0
    owed: float = 0.0
    was_clipped: bool = False

    def update(self, limit: Limit, sums: Sequence[float], charged: float) -> None:
        """Take in the `sums` of a trial's episodes."""
        costs = limit.charges(np.array(sums))
        square = float(np.mean(np.square(costs - limit.bound)))
        self.square = square if self.square is None else _SMOOTHING * self.square + (1 - _SMOOTHING) * square
        spread = math.sqrt(self.square)
        target = limit.bound - min(_MARGIN * spread, abs(limit.bound) / 2)
        scale = min(spread, abs(target) or spread)
        error = self._clipped(float(costs.mean() - target) / scale if scale else 0.0)
        is_idle = math.isclose(charged, self.charged, rel_tol=1e-9)  # no cost, so the multiplier did nothing
        if error > 0 or not is_idle:
            change = _INTEGRAL * error * (1 if error > 0 else _EASING)
            self.integral = float(np.clip(self.integral + change, *_RANGE))
        self.charged = charged
        self.value = math.exp(self.integral + _PROPORTIONAL * error)

    def _clipped(self, error: float) -> float:
        """Clip an error, with what is owed. A policy that is far over in every trial runs up no debt."""
        total = max(error, -1.0) + self.owed
        is_lasting = error > 2 and self.was_clipped
        self.owed = 0.0 if is_lasting else min(max(total - 2, 0.0), _MOST_OWED)
        self.was_clipped = error > 2
        return min(total, 2.0)


class Steering:
    """Plays a run's trials with `play`, which takes seeds, and sets the multipliers of its `rewards`."""

    def __init__(self, config: Config, rewards: Penalised, play: Callable[[np.ndarray], Evaluation]) -> None:
        self._config = config
        self._rewards = rewards
        self._play = play
        self._multipliers = {name: Multiplier() for name in config.penalised}
        self._next = self._gap()  # the step from which the next trial is due
        self._episodes = 2  # until their length is known

    def advance(self, step: int) -> None:
        """Play a trial if one is due at `step`."""
        config = self._config
        if not self._next <= step < config.steps:
            return
        result = self._play(
            stream(config.seed, "evaluation", step).integers(FIRST_TRAINING_SEED, 2**31, self._episodes)
        )
        for (name, multiplier), costs in zip(self._multipliers.items(), self._rewards.costs, strict=True):
            multiplier.update(config.limits[name], result.sums[name], costs.total())
        gap = max(self._gap(), round(3 * result.length_mean))
        self._next = step + gap
        self._episodes = int(np.clip(round(_SHARE * gap / result.length_mean), 1, _MOST_EPISODES))
        self._assign()

    def metrics(self) -> dict[str, float]:
        return {f"multiplier_{name}": multiplier.value for name, multiplier in self._multipliers.items()}

    def state(self) -> dict[str, Any]:
        multipliers = [asdict(multiplier) for multiplier in self._multipliers.values()]
        return {"multipliers": multipliers, "next": self._next, "episodes": self._episodes}

    def restore(self, state: dict[str, Any]) -> None:
        for name, values in zip(self._config.penalised, state["multipliers"], strict=True):
            self._multipliers[name] = Multiplier(**values)
        self._next = state["next"]
        self._episodes = state["episodes"]
        self._assign()

    def _gap(self) -> int:
        return max(min(self._config.horizon // _TRIALS, _LONGEST_GAP), 1)

    def _assign(self) -> None:
        self._rewards.multipliers.assign([multiplier.value for multiplier in self._multipliers.values()])
