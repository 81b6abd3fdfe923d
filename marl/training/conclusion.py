"""End a run: choose its final policy on fresh episodes, and judge it against its limits and its baseline."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from marl.config.common import Config
from marl.config.metric import EXCESS, Metric
from marl.errors import EnvError
from marl.evaluation.summary import Evaluation, limit_verdict
from marl.runners.collector import FIRST_TRAINING_SEED
from marl.store.folder import RunFolder
from marl.streams import stream
from marl.training import final
from marl.training.final import Final
from marl.training.scorer import Row, Scorer
from marl_envs.team import TeamEnv

_LEAST_EPISODES = 10
_SAFE = 1.5  # the standard errors by which a cost should lie below its limit
_VERDICT_EPISODES = 30, 300  # the fewest and the most
_VERDICT_SHARE = 0.05  # of the run's steps, for each policy that is scored


def conclude(
    config: Config, folder: RunFolder, evaluations: list[Row], scorer: Scorer, env: TeamEnv
) -> Final:
    """Score the candidates on new episodes, since the best of a run's evaluations is partly luck."""
    metric = Metric.parse(config.metric)
    episodes = fresh_episodes(config, evaluations[-1]["eval_length_mean"])
    seeds = stream(config.seed, "final policy").integers(FIRST_TRAINING_SEED, size=episodes)
    last, *others = final.candidates(evaluations, metric, folder.checkpoint_files())
    fresh = {last: scorer.checkpoint(last, env, seeds)}
    if final.has_fallen(evaluations, metric) and not config.limits:
        fresh |= {step: scorer.checkpoint(step, env, seeds) for step in others}
    elif final.has_fallen(evaluations, metric) or _doubt(fresh[last], config) > -_SAFE:
        for step in others:  # the best first, until one is safely within the limits
            fresh[step] = scorer.checkpoint(step, env, seeds)
            if step and _doubt(fresh[step], config) <= -_SAFE:
                break
    if 0 not in fresh and 0 in folder.checkpoint_files() and not any(x.meets_limits for x in fresh.values()):
        fresh[0] = scorer.checkpoint(0, env, seeds)  # which may be the baseline itself

    rows = {step: scorer.row(result, evaluations) for step, result in fresh.items()}
    scored = {step: row for step, row in rows.items() if metric.key in row}
    eligible = _eligible(fresh, rows, config)
    step = final.chosen({step: scored[step] for step in eligible if step in scored}, metric, last)
    step = step if step in eligible else max(eligible)

    choice = Final(
        step=None if step == last else step, episodes=len(seeds), costs=_with_intervals(fresh[step], config)
    )
    if len(fresh) > 1:
        choice.scores = {str(step): row[metric.key] for step, row in scored.items()}
        choice.over_limits = [step for step, result in fresh.items() if not result.meets_limits]
    if not fresh[step].meets_limits:
        choice.met = False
        choice.warnings.append(_broken_text(fresh[step], len(seeds)))
    elif step == 0 < last and not any(step and result.meets_limits for step, result in fresh.items()):
        choice.met = config.starts_trained
        choice.warnings.append(final.start_warning(choice.met, "No trained policy meets the limits"))
    elif step != last and last in eligible and final.ranked(evaluations, metric)[0]["step"] != last:
        choice.warnings.append(final.fall_warning(evaluations, metric, step))
    elif step == 0 < last:
        reason = "No trained policy did better within the limits"
        choice.warnings.append(final.start_warning(config.starts_trained, reason))
    if config.baseline:
        try:
            choice.against = _comparison(fresh[step], scorer.baseline(seeds))
        except EnvError as error:
            choice.warnings.append(f"There is no verdict, since the baseline could not be scored. {error}")
    return choice


def _with_intervals(result: Evaluation, config: Config) -> dict[str, dict[str, Any]]:
    """Add to each limited cost the upper end `high` of the 95% interval of what the limit bounds."""
    costs = dict(result.costs)
    for name, limit in config.limits.items():
        from marl.evaluation.verdict import check_limit  # SciPy takes a while to load

        costs[name] = costs[name] | {"high": check_limit(result.sums[name], limit.above, limit.share).high}
    return costs


def fresh_episodes(config: Config, length: float) -> int:
    """Count the episodes of this mean `length` on which each candidate is scored."""
    episodes = max(2 * (config.eval_episodes or 1), _LEAST_EPISODES)
    if config.limits or config.baseline:
        episodes = max(episodes, int(np.clip(_VERDICT_SHARE * config.steps / length, *_VERDICT_EPISODES)))
    for share in (limit.share for limit in config.limits.values() if limit.share):
        episodes = max(episodes, int(min(3 / share, 4 * _VERDICT_SHARE * config.steps / length)))
    return episodes


def _doubt(result: Evaluation, config: Config) -> float:
    """Say by how many standard errors the cost that is nearest its limit lies above it."""
    doubts = [-math.inf]
    for name, limit in config.limits.items():
        charges = limit.charges(np.array(result.sums[name]))
        spread = charges.std()
        if limit.share:  # a share that is at its limit has this spread, though no bad episode was seen
            spread = math.sqrt(limit.share * (1 - limit.share))
        error = spread / math.sqrt(len(charges))
        certain = -math.inf if result.costs[name]["met"] else math.inf
        doubts.append((charges.mean() - limit.bound) / error if error else certain)
    return max(doubts)


def _eligible(fresh: dict[int, Evaluation], rows: dict[int, Row], config: Config) -> list[int]:
    """List the steps to choose from: those safely within the limits, or else the safest, or the nearest.

    The untrained policy never keeps out a trained one that meets the limits.
    """
    doubts = {step: _doubt(result, config) for step, result in fresh.items() if result.meets_limits}
    safe = [step for step, doubt in doubts.items() if doubt <= -_SAFE]
    trained = [step for step in doubts if step]
    if any(safe):
        return safe
    if trained:
        return [min(trained, key=doubts.__getitem__), *safe]
    return list(doubts) or [min(rows, key=lambda step: rows[step][EXCESS])]


def _broken_text(result: Evaluation, episodes: int) -> str:
    broken = [
        f"{name} is {cost['mean']:.4g} ({limit_verdict(cost)})"
        for name, cost in result.costs.items()
        if not cost.get("met", True)
    ]
    return (
        f"{final.BROKEN}. The final policy comes nearest: over {episodes} fresh episodes its "
        f"{', and its '.join(broken)}. Do not put it into service. Train for longer, start from a rule that "
        "meets the limits with --baseline, or check that any policy can meet them."
    )


def _comparison(own: Evaluation, baseline: Evaluation) -> dict[str, Any]:
    """Give the paired gain over the baseline."""
    from marl.evaluation.verdict import paired_gain  # SciPy takes a while to load

    if own.episodes != baseline.episodes:
        raise EnvError("The env failed in some episodes, so they cannot be paired.")
    gain = paired_gain(own.returns, baseline.returns)
    rounding = 1e-4 * abs(baseline.return_mean)
    return {
        "verdict": "better" if gain.low > rounding else "worse" if gain.high < -rounding else "no different",
        "gain": gain.mean,
        "interval": [gain.low, gain.high],
        "return_mean": baseline.return_mean,
        "costs": baseline.costs,
    }
