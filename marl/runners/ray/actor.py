"""The work of one actor: rollouts with the weights that it is sent. It knows nothing of Ray."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from marl.agents.model import NetworkModel
from marl.kernels.compiled import Compiled
from marl.learners.exchange import Exchange
from marl.networks import weights
from marl.runners.collector import Collector, exploring_agent
from marl.runners.learning import Learning
from marl.runners.ray.messages import Brief, Order, Rollout
from marl.runners.system import stream
from marl.runners.tally import Stopwatch, Tally
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv


class Actor:
    """Sends experience, and builds only the `explore` copy."""

    def __init__(self, brief: Brief, index: int, env: TeamEnv, scratch: Path) -> None:
        self._brief, self._index, self._env = brief, index, env
        self._tally, self._watch = Tally(), Stopwatch()
        self._model, variables = self._build(scratch)
        self._assign = Compiled(lambda given: weights.copy(given, variables), lambda key: 0)
        self._collector: Collector | None = None
        self._version: int | None = None

    def roll(self, order: Order, fetch: Callable[[], Arrays]) -> Rollout:
        """`fetch` gives the order's weights. It is not called if the actor has them already."""
        if order.version != self._version:
            self._assign(fetch())
            self._version = order.version
        collector = self._collector = self._collector or self._start(order)
        content = self._content(collector, order)
        rollout = Rollout(content, collector.episodes, self._tally.sums, self._watch.seconds)
        collector.episodes, self._tally.sums = 0, {}
        self._watch.seconds = dict.fromkeys(self._watch.seconds, 0.0)
        return rollout

    def _build(self, scratch: Path) -> tuple[NetworkModel, weights.Variables]:
        """The acting model, and the variables that the driver's weights go into."""
        network = self._brief.network(self._brief.config, self._brief.spec)
        return NetworkModel(network), weights.named_variables(network)

    def _content(self, collector: Collector, order: Order) -> Arrays | None:
        return collector.collect(order.step, order.steps, cut=order.pace.steps_per_update is None)

    def _start(self, order: Order) -> Collector:
        """The version is part of the seeds, so that an actor that starts again plays new episodes."""
        brief, env, owner = self._brief, self._env, (self._index, order.version)
        agent = exploring_agent(brief.config, brief.spec, self._model, brief.explorer, env.num_envs, *owner)
        rng = stream(brief.config.seed, "envs", *owner)
        return Collector(env, agent, order.pace.row_steps, rng, self._tally, self._watch)


class Worker(Actor):
    """Sends gradients, and so has a learner and a buffer of its own."""

    def _build(self, scratch: Path) -> tuple[NetworkModel, weights.Variables]:
        config = self._brief.config
        own = config.model_copy(
            update={"seed": int(stream(config.seed, "sampling", self._index).integers(2**31))}
        )
        system = self._brief.build(own, self._brief.spec, scratch)
        self._learning, self._exchange = Learning(own, system), Exchange(system.learner)
        return NetworkModel(system.explore), self._exchange.variables

    def _content(self, collector: Collector, order: Order) -> Arrays | None:
        learning = self._learning
        learning.sync(order.step)
        learning.add(super()._content(collector, order))
        with self._watch("sampling"):
            _, batch = next(learning.buffer.sample(1, order.step / self._brief.config.steps))
        with self._watch("update"):
            message, metrics = self._exchange.compute(batch)
        self._version = None  # that moved this copy's statistics
        self._tally.add(metrics)
        return message
