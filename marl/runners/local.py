"""Collection and learning in one process, in rounds that repeat exactly."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from marl.agents.model import NetworkModel
from marl.config.common import Config
from marl.runners.collector import Collector, collection_metrics, exploring_agent
from marl.runners.learning import Learning
from marl.runners.system import System
from marl.streams import stream
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv


class LocalRunner:
    """Collects with the `explore` copy while, if a lag is allowed, the learner updates on a thread.

    The two share nothing until the round ends, so the result does not depend on which is faster.
    With several `envs`, each is a gradient worker's, and they take a round in turn.
    """

    def __init__(self, config: Config, system: System, envs: list[TeamEnv]) -> None:
        self._config = config
        self.learning = learning = Learning(config, system)
        model = NetworkModel(system.explore, config.kernels)
        self._collectors = []
        for i, env in enumerate(envs):
            agent = exploring_agent(config, env.spec, model, system.actor, env.num_envs, i)
            rng = stream(config.seed, "envs", i)
            self._collectors.append(Collector(config, env, agent, rng, learning.tally, learning.watch))
        self._thread = ThreadPoolExecutor(1, "learner")
        self.step = 0
        self.latest: Arrays | None = None  # the experience that arrived last

    def advance(self) -> None:
        """Run one round or, where many updates are owed, only some of those."""
        config = self._config
        learning = self.learning
        if self.step < config.steps:
            if learning.catch_up(self.step):
                return
            self._collect()
        if self.step == config.steps and learning.catch_up(self.step):
            return
        if not learning.schedule.lag or self.step == config.steps:
            learning.due(self.step)()
        learning.sync(self.step)

    def _collect(self) -> None:
        config = self._config
        learning = self.learning
        schedule = learning.schedule
        steps = min(config.round_steps - self.step % config.round_steps, config.steps - self.step)
        collector = self._collectors[self.step // config.round_steps % len(self._collectors)]
        pending = self._thread.submit(learning.due(self.step)) if schedule.lag else None
        if pending and learning.updater.eager:  # a debugger then has the process to itself
            pending.result()
        try:
            experience = collector.collect(self.step, steps, cut=not schedule.steps_per_update)
        finally:
            if pending:
                pending.result()
        self.step += steps
        self.latest = experience or self.latest
        learning.add(experience)

    def metrics(self) -> dict[str, float]:
        return collection_metrics(self._config, self.step, sum(c.episodes for c in self._collectors))

    def state(self) -> dict[str, Any]:
        collectors = {_key(i): collector.state() for i, collector in enumerate(self._collectors)}
        return {"step": self.step, "learning": self.learning.state(), **collectors}

    def restore(self, state: dict[str, Any], source: str) -> None:
        self.learning.restore(state["learning"], source)
        for i, collector in enumerate(self._collectors):
            if _key(i) in state:  # a checkpoint from Ray has no episodes in flight
                collector.restore(state[_key(i)])
        self._collectors[0].episodes += state.get("episodes", 0)
        self.step = state["step"]

    def close(self) -> None:
        self._thread.shutdown()


def _key(worker: int) -> str:
    return f"collector{worker or ''}"
