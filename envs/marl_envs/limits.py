"""A limit on a number that the env reports, summed over an episode."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from marl_envs.errors import InputError, nearest


@dataclass(frozen=True)
class Limit:
    """Bounds the mean of the episodes' sums by `above` or, with `share`, lets that share exceed it."""

    above: float
    share: float | None = None

    @property
    def bound(self) -> float:
        """The most that the mean of `charges` may be."""
        return self.above if self.share is None else self.share

    def charges(self, sums: np.ndarray) -> np.ndarray:
        """Give what episodes with these `sums` count against the limit: the sums, or 1 for each bad one."""
        sums = np.asarray(sums, float)
        return sums if self.share is None else (sums > self.above).astype(float)

    def step_charges(
        self, values: np.ndarray, own: np.ndarray, sums: np.ndarray, ended: np.ndarray
    ) -> np.ndarray:
        """Give what a step counts against the limit for each agent, `[R, N]`.

        Under a share that is 1 for a step that takes an episode above the bound, or further above it.
        Episodes start above a negative bound, so there it is 1 for ending above it.

        Args:
            values: `[R]`, the step's number, which is the mean over the agents that report it.
            own: `[R, N]`, each agent's own. It is used where all of them report one.
            sums: `[R]`, the episodes' sums, with this step.
            ended: `[R]`, whether the step is its episode's last.
        """
        if self.share is not None:
            is_charged = (sums > self.above) & (ended if self.above < 0 else values > 0)
            return np.broadcast_to(is_charged[:, None], own.shape).astype(float)
        is_whole = np.abs(own.mean(axis=1) - values) <= 1e-5 * np.abs(values)
        return np.where(is_whole[:, None], own, values[:, None])

    def is_met(self, sums: np.ndarray) -> bool:
        """Tell whether episodes with these `sums` keep to the limit, rounding errors aside."""
        return bool(self.charges(sums).mean() <= self.bound + 1e-9 * abs(self.bound))

    def excess(self, sums: np.ndarray) -> float:
        """Say by what share of the limit these episodes are over it; 0 if they keep to it."""
        return (
            0.0
            if self.is_met(sums)
            else float(self.charges(sums).mean() - self.bound) / (abs(self.bound) or 1)
        )


def check_limited(names: Iterable[str], reported: Collection[str], where: str, key: str = "limits") -> None:
    """Refuse a limit on a name that is not among the numbers `reported` in `where`. It would always hold."""
    known = sorted(reported)
    for name in names:
        if name not in known:
            found = f" The numbers there are: {', '.join(known)}." if known else ""
            raise InputError(
                f"{key}: '{name}' was never in {where}.{nearest(name, known)}{found} "
                "Correct the name. If the number is rare, report it as 0 in the other steps."
            )


def unlimited_cost(reported: Collection[str], limits: Collection[str]) -> tuple[str, str] | None:
    """Point out a `cost` among the `reported` numbers that nothing limits, and give the remedy."""
    if "cost" not in reported or "cost" in limits:
        return None
    return (
        "The env reports a `cost`, and nothing limits it, so training may run it up freely.",
        "To hold an episode's sum to X on average: --limit cost=X",
    )
