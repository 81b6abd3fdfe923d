"""Score the policy on each of a run's tasks, apart from the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from marl.evaluation.fit import fitted_to
from marl.evaluation.pools import Sources, fill
from marl.evaluation.scoring import play
from marl.evaluation.summary import Evaluation
from marl.evaluation.trained import Trained
from marl.streams import stream
from marl_envs.team import TeamEnv


class TaskCurves:
    """Plays the greedy policy in `envs`, by their tasks' names. One that it cannot play is refused at once.

    Args:
        online: Each side's online network. The first side is scored.
        kept: The paths of the run's own copies of its partners and opponents, by their names.
    """

    def __init__(
        self, envs: Mapping[str, TeamEnv], online: Sequence[Trained], kept: Mapping[str, str]
    ) -> None:
        self._envs = envs
        self._policies: dict[str, Trained] = {}
        config = online[0].config.for_evaluation()
        for name, env in envs.items():
            self._policies[name] = fitted_to(online[0], env.spec, f"eval_tasks.{name}")
            fill(env.others, config, Sources(online, kept=kept), stream(config.seed, "pool"))

    def play(self, seeds: np.ndarray, each_step: Callable[[], None]) -> Iterator[tuple[str, Evaluation]]:
        """Yield each task's name and score."""
        for name, env in self._envs.items():
            yield name, play(env, self._policies[name].agent(env.num_envs), seeds, each_step)
