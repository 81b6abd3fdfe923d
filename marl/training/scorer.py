"""Play a run's policies on given episodes, and put the scores into rows of metrics."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.building import build_actor
from marl.agents.model import NetworkModel
from marl.agents.uniform import Uniform
from marl.algorithms import method_of
from marl.config.common import Config
from marl.config.metric import EXCESS, GAIN, Metric
from marl.data.sources import held_out_episodes
from marl.evaluation.scoring import MOST_ENVS, episode_seeds, opened, play
from marl.evaluation.summary import Evaluation
from marl.networks import weights
from marl.runners.learning import Learning
from marl.store.folder import RunFolder
from marl.store.pool import kept_policies, with_own_policies
from marl.streams import stream
from marl.training.held_out import departures
from marl_envs.metrics import SUMMED, WHEN_REPORTED, is_flag
from marl_envs.team import TeamEnv

Row = dict[str, float]


class Scorer:
    """Scores the greedy policy, its checkpoints and its rivals. `each_step` may raise, to stop the run.

    Attributes:
        seeds: Those of the run's own evaluations.
    """

    def __init__(
        self, config: Config, folder: RunFolder, learning: Learning, each_step: Callable[[], None]
    ) -> None:
        self._config = config
        self._folder = folder
        self._learning = learning
        self._each_step = each_step
        self._model = NetworkModel(learning.network, config.kernels)
        self.seeds = episode_seeds(config.seed, config.eval_episodes or 1)

    def greedy(self, env: TeamEnv, seeds: np.ndarray) -> Evaluation:
        """Play the policy as it is now."""
        actor = build_actor(self._config, env.spec, method_of(self._config).actor, self._model)
        agent = TeamAgent(actor, env.num_envs)
        return play(env, agent, seeds, self._each_step)

    def held_out(self) -> dict[str, Any]:
        """Compare the policy as it is now with the episodes that were held out, if there are any."""
        config = self._config
        spec = self._folder.spec()
        actor = build_actor(config, spec, method_of(config).actor, self._model)
        return departures(partial(TeamAgent, actor), held_out_episodes(config, spec, self._folder.replay))

    def checkpoint(self, step: int, env: TeamEnv, seeds: np.ndarray) -> Evaluation:
        """Play the policy as it was at `step`."""
        variables = self._learning.weights
        now = weights.read(variables)
        try:
            arrays, path = self._folder.weights(step)
            weights.load(variables, arrays, str(path))
            return self.greedy(env, seeds)
        finally:
            weights.load(variables, now, "the last checkpoint")

    def random(self, env: TeamEnv) -> Evaluation:
        """Play the run's own episodes at random."""
        agent = TeamAgent(Uniform(env.spec, stream(self._config.seed, "random play")), env.num_envs)
        return play(env, agent, self.seeds, self._each_step)

    def baseline(self, seeds: np.ndarray) -> Evaluation:
        """Play the baseline in the run's evaluation env."""
        config = with_own_policies(self._config, self._folder)
        assert config.baseline
        baseline = kept_policies(self._folder).get(config.baseline, config.baseline)
        copies = min(len(seeds), MOST_ENVS)
        side_by_side = (
            config.from_baseline == "correction" and not config.isolate_envs
        )  # as training plays that rule
        with opened(baseline, copies, config.seed, host=config, together=side_by_side) as both:
            return play(*both, seeds, self._each_step)

    def row(self, result: Evaluation, earlier: list[Row]) -> Row:
        """Convert an evaluation to metrics. A flag or a sum that only `earlier` rows report is 0."""
        metric = Metric.parse(self._config.metric)
        row = dict.fromkeys(_flags_and_sums(earlier), 0.0)
        if metric.name in SUMMED:
            row[metric.key] = 0.0
        row |= {f"eval_info_{key}": value for key, value in result.info.items()}
        row |= {f"eval_info_{key}_episodes": count for key, count in result.info_counts.items()}
        for name, limit in self._config.limits.items():
            row[f"eval_info_{name}"] = result.costs[name]["mean"]
            row[f"eval_share_over_{name}"] = result.costs[name]["share_over"]
            row[EXCESS] = max(row.get(EXCESS, 0.0), limit.excess(np.array(result.sums[name])))
        keys = ("return_mean", "return_std", "length_mean", "episodes")
        return row | {f"eval_{key}": getattr(result, key) for key in keys}

    def against_baseline(self, row: Row) -> Row:
        """Give the baseline's scores on the run's own episodes, and the gain of `row` over it."""
        if not self._config.baseline:
            return {}
        return self._baseline_row | {
            GAIN: row["eval_return_mean"] - self._baseline_row["baseline_return_mean"]
        }

    @cached_property
    def _baseline_row(self) -> Row:
        row = self.row(self.baseline(self.seeds), [])
        shown = {"eval_return_mean", Metric.parse(self._config.metric).key}
        shown |= {f"eval_{kind}_{name}" for kind in ("info", "share_over") for name in self._config.limits}
        return {"baseline_" + key.removeprefix("eval_"): row[key] for key in row if key in shown}


def _flags_and_sums(evaluations: list[Row]) -> list[str]:
    """Name the keys of these rows that count as 0 in an episode that does not report them."""
    values: dict[str, list[bool]] = {}
    for row in evaluations:
        for key, value in row.items():
            if key.startswith("eval_info_") and not key.endswith((WHEN_REPORTED, "_episodes")):
                is_sum = key.removeprefix("eval_info_") in SUMMED
                values.setdefault(key, []).append(is_sum or is_flag(value) or key + WHEN_REPORTED in row)
    return [key for key, answers in values.items() if all(answers)]
