"""Estimates with 95% intervals that hold up with few seeds. The aggregates follow Agarwal et al. (2021).

`Scores` is one array of seeds' scores for each task. Every task weighs the same, whatever its seeds.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

Scores = Sequence[np.ndarray]
_QUANTILE = 0.975
_RESAMPLES = 4000


class Estimate(NamedTuple):
    """A value and the ends of its interval, which are NaN if it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan


def mean(values: np.ndarray) -> Estimate:
    """Average `[seeds]`, with Student's t interval. One seed gives no interval."""
    n = len(values)
    centre = float(values.mean())
    if n < 2:
        return Estimate(centre)
    half = float(stdtrit(n - 1, _QUANTILE) * values.std(ddof=1) / np.sqrt(n))
    return Estimate(centre, centre - half, centre + half)


def band(values: np.ndarray, kind: str) -> np.ndarray:
    """Compute the line and the ends of a band `[points, 3]` from the seeds' `values [seeds, points]`.

    The ends are NaN with one seed. With two, Student's interval would be 12.7 times as wide as the gap
    between them, so their range stands in for it.
    """
    n = len(values)
    centre = values.mean(axis=0)
    if n == 1 or kind == "none":
        low = high = np.full_like(centre, np.nan)
    elif kind == "quartiles":
        low, centre, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    elif kind == "seeds" or n == 2:
        low = values.min(axis=0)
        high = values.max(axis=0)
    else:
        error = values.std(axis=0, ddof=1) / np.sqrt(n)
        half = error * stdtrit(n - 1, _QUANTILE) if kind == "interval" else error
        low = centre - half
        high = centre + half
    return np.stack([centre, low, high], axis=-1)


def iqm(scores: Scores) -> np.ndarray:
    """Average the scores less their outer quarters, rounded down to whole runs: `[..., seeds]` to `[...]`."""
    pooled = np.concatenate(scores, axis=-1)
    weights = np.concatenate([np.full(s.shape[-1], 1 / s.shape[-1] / len(scores)) for s in scores])
    cut = len(weights) // 4 / len(weights)
    order = pooled.argsort(axis=-1)
    kept = np.diff(weights[order].cumsum(axis=-1).clip(cut, 1 - cut), prepend=cut)
    return (np.take_along_axis(pooled, order, axis=-1) * kept).sum(axis=-1) / (1 - 2 * cut)


def iqm_interval(scores: Scores, resamples: int = _RESAMPLES) -> Estimate:
    """Estimate the IQM ± t standard errors by a bootstrap that resamples the seeds within each task.

    The bootstrap's own percentiles are far too narrow with few seeds. So each task's share of its variance
    is raised by n / (n − 1), and t has the Welch-Satterthwaite degrees of freedom of those shares.
    """
    centre = float(iqm(scores))
    n = np.array([len(s) for s in scores])
    if n.min() < 2:
        return Estimate(centre)
    rng = np.random.default_rng(0)
    drawn = [rng.choice(np.sort(s), (resamples, len(s))) for s in scores]
    fixed = [np.broadcast_to(s, (resamples, len(s))) for s in scores]
    shares = np.array([iqm([*fixed[:i], drawn[i], *fixed[i + 1 :]]).var() for i in range(len(n))])
    shares = (shares + 1e-30) / (shares + 1e-30).sum()
    variance = iqm(drawn).var() * (shares * n / (n - 1)).sum()
    half = float(stdtrit(1 / (shares**2 / (n - 1)).sum(), _QUANTILE) * np.sqrt(variance))
    return Estimate(centre, centre - half, centre + half)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """Estimate the share of runs above each threshold, with Wilson's interval: `[thresholds, 3]`."""
    share = np.mean([(s[:, None] > thresholds).mean(axis=0) for s in scores], axis=0)
    k = ndtri(_QUANTILE) ** 2 * sum(1 / len(s) for s in scores) / len(scores) ** 2  # z² / n
    centre = share + k / 2
    half = np.sqrt(k * share * (1 - share) + k**2 / 4)
    return np.stack([share, (centre - half) / (1 + k), (centre + half) / (1 + k)], axis=-1)


def improvement(first: Scores, second: Scores) -> Estimate:
    """Estimate the probability that a run of `first` beats one of `second` on a random task. Ties count half.

    The interval holds each value p that lies within 1.96 deviations of the estimate, by the variance that
    p itself implies (Newcombe 2006). Unlike a bootstrap's, it keeps a width when one method always wins.
    """
    pairs = list(zip(first, second, strict=True))
    probability = float(np.mean([(np.sign(x[:, None] - y).mean() + 1) / 2 for x, y in pairs]))
    p = np.linspace(0, 1, 10_001)
    overlap = (1 - p) / (2 - p) + p / (1 + p)
    variances = [
        p * (1 - p) * (1 + ((len(x) + len(y)) / 2 - 1) * overlap) / (len(x) * len(y)) for x, y in pairs
    ]
    inside = p[np.abs(p - probability) <= ndtri(_QUANTILE) * np.sqrt(np.sum(variances, axis=0)) / len(pairs)]
    return Estimate(probability, float(inside[0]), float(inside[-1]))
