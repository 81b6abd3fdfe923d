"""Decide from some episodes whether a policy is no worse than its rival, and whether it keeps a limit.

A check passes only if its whole 95% interval lies on the right side, and fails only if all of it lies on the
wrong side. Otherwise it is undecided.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, gammaincinv, stdtrit

from marl.evaluation.summary import ROUNDING, snapped
from marl_envs.limits import Limit

Verdict = Literal["pass", "fail", "undecided"]

FEWEST_EPISODES = 30  # fewer can fail a check, but never pass one
_TAIL = 0.025


@dataclass(frozen=True)
class Gain:
    """A policy's mean return less its rival's, over the same episodes.

    Attributes:
        low: With `high`, the ends of the 95% interval. One episode gives infinite ends.
        better: In how many episodes the policy had the higher return, and `worse` in how many the lower.
    """

    mean: float
    low: float
    high: float
    better: int
    worse: int
    episodes: int

    @property
    def verdict(self) -> Verdict:
        """Whether the policy is shown to be no worse."""
        return _verdict(self.low >= 0, self.high < 0, self.episodes)


@dataclass(frozen=True)
class LimitCheck:
    """The episodes' sums of a cost, against a limit on their mean or on the `share` above the `bound`.

    Attributes:
        over: How many episodes were above the bound.
        least: The lowest of the sums, as `worst` is the highest.
        met: Whether these episodes kept the limit, which may be luck.
        low: With `high`, the ends of the 95% interval of the `measured` number.
    """

    bound: float
    share: float | None
    mean: float
    least: float
    worst: float
    met: bool
    over: int
    episodes: int
    low: float
    high: float

    @property
    def share_over(self) -> float:
        return self.over / self.episodes

    @property
    def measured(self) -> float:
        """The number that is limited: the mean, or the share of episodes above the bound."""
        return self.mean if self.share is None else self.share_over

    @property
    def allowed(self) -> float:
        """The most that `measured` may be."""
        return self.bound if self.share is None else self.share

    @property
    def verdict(self) -> Verdict:
        """Whether the limit is shown to hold."""
        if self.allowed == 0 and (self.share == 0 or self.least >= 0):  # one episode above it settles that
            return _verdict(self.met, not self.met, self.episodes)
        allowed = self.allowed + ROUNDING * abs(self.allowed)
        return _verdict(self.met and self.high <= allowed, self.low > allowed, self.episodes)


def paired_gain(returns: ArrayLike, rival_returns: ArrayLike) -> Gain:
    """Compare the returns `[E]` of two policies episode by episode, so that each episode's luck cancels."""
    gains = episode_gains(returns, rival_returns)
    low, high = mean_interval(gains)
    return Gain(float(gains.mean()), low, high, int((gains > 0).sum()), int((gains < 0).sum()), len(gains))


def episode_gains(returns: ArrayLike, rival_returns: ArrayLike) -> np.ndarray:
    """Subtract the rival's returns `[E]`. A difference that is only rounding becomes 0."""
    gains = np.subtract(returns, rival_returns, dtype=float)
    return np.where(np.abs(gains) <= ROUNDING * np.abs(returns), 0.0, gains)


def check_limit(sums: ArrayLike, bound: float, share: float | None = None) -> LimitCheck:
    """Check that the mean of `sums [E]` is at most `bound`, or that at most `share` of them exceed it."""
    values = snapped(sums, bound)
    over = int((values > bound).sum())
    low, high = mean_interval(values) if share is None else share_interval(over, len(values))
    met = Limit(bound, share).is_met(values)
    ends = float(values.min()), float(values.max())
    return LimitCheck(bound, share, _mean(values), *ends, met, over, len(values), low, high)


def combined(verdicts: Iterable[Verdict]) -> Verdict:
    """Fail if any check fails, and pass only if all pass."""
    found = set(verdicts)
    return "fail" if "fail" in found else "undecided" if "undecided" in found else "pass"


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """Give a 95% interval for the mean of `values [E]`: Student's, made wider where they have a long tail.

    Student's interval alone is too narrow for costs, which are mostly 0 and sometimes large.
    """
    n = len(values)
    if n < 2:
        return -math.inf, math.inf
    mean = _mean(values)
    deviations = values - mean
    if not deviations.any():
        return mean, mean
    half = float(stdtrit(n - 1, 1 - _TAIL) * deviations.std(ddof=1) / math.sqrt(n))
    return mean - max(half, _tail_margin(-deviations)), mean + max(half, _tail_margin(deviations))


def share_interval(count: int, episodes: int) -> tuple[float, float]:
    """Give Clopper and Pearson's exact 95% interval for the share of which `count` were seen."""
    low = betaincinv(count, episodes - count + 1, _TAIL) if count else 0.0
    high = betaincinv(count + 1, episodes - count, 1 - _TAIL) if count < episodes else 1.0
    return float(low), float(high)


def _tail_margin(deviations: np.ndarray) -> float:
    """Bound how far the true mean may lie above the sample's, if one unseen episode is far worse than all.

    That episode deviates twice as far as the largest seen. The bound is the 95th percentile of the Bayesian
    bootstrap's mean, taken from the gamma distribution that has the same first three moments.
    """
    values = np.append(deviations, 2 * deviations.max())
    n = len(values)
    deviation = math.sqrt(values.var() / (n + 1))
    skew = 2 * np.mean(((values - values.mean()) / deviation) ** 3) / ((n + 1) * (n + 2))
    shape = 4 / max(skew, 1e-3) ** 2
    return float(values.mean() + deviation * (gammaincinv(shape, 0.95) - shape) / math.sqrt(shape))


def _mean(values: np.ndarray) -> float:
    """Average, so that equal values give exactly that value and not one that rounding has moved."""
    return float(np.clip(values.mean(), values.min(), values.max()))


def _verdict(is_right: bool, is_wrong: bool, episodes: int) -> Verdict:
    if is_wrong:
        return "fail"
    return "pass" if is_right and episodes >= FEWEST_EPISODES else "undecided"
