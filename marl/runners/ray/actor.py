"""The work of one actor: rollouts with the weights that it is sent. It knows nothing of Ray."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from marl.agents.model import NetworkModel
from marl.algorithms import method_of
from marl.kernels.compiled import Compiled
from marl.networks import weights
from marl.runners.collector import Collector, exploring_agent
from marl.runners.learning import Learning
from marl.runners.past import Past
from marl.runners.ray.messages import ActorSpec, Rollout, RolloutRequest
from marl.runners.system import build_network, build_past, build_system
from marl.runners.tally import Stopwatch, Tally
from marl.streams import stream
from marl.update.exchange import Exchange
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv


class Actor:
    """Collects experience for the driver. It builds only the acting copy of the network.

    Args:
        actor_spec: The run's settings.
        index: This actor's number, from 0. It picks the random streams and the power of epsilon.
        env: The actor's own batch of envs.
        scratch: A folder for any files that it needs while it lives.
    """

    def __init__(self, actor_spec: ActorSpec, index: int, env: TeamEnv, scratch: Path) -> None:
        self._actor_spec = actor_spec
        self._index = index
        self._env = env
        self._schedule = actor_spec.config.schedule
        self._tally = Tally()
        self._watch = Stopwatch()
        self._model, past, self.variables = self._build(scratch)
        actor_spec.fill_pool(env.others, actor_spec.config, [(actor_spec.spec, self._model, past)], index)
        self._assign = Compiled(lambda given: weights.copy(given, self.variables), lambda key: 0)
        self._collector: Collector | None = None
        self._version: int | None = None

    def rollout(self, request: RolloutRequest, fetch: Callable[[], Arrays]) -> Rollout:
        """Play the requested steps. `fetch` gives the weights, and is called only for a new version."""
        if request.version != self._version:
            self._assign(fetch())
            self._version = request.version
        self._collector = self._collector or self._start(request)
        collector = self._collector
        content = self._content(collector, request)
        rollout = Rollout(content, collector.episodes, self._tally.sums, self._watch.seconds)
        collector.episodes = 0
        self._tally.sums = {}
        self._watch.seconds = dict.fromkeys(self._watch.seconds, 0.0)
        return rollout

    def _build(self, scratch: Path) -> tuple[NetworkModel, Past | None, weights.Variables]:
        """Build the acting model and any earlier copies, and give the variables that the driver sends too."""
        config = self._actor_spec.config
        network = build_network(config, self._actor_spec.spec)
        past = build_past(config, self._actor_spec.spec)
        variables = weights.named_variables(network) | (past.variables if past else {})
        return NetworkModel(network, config.kernels), past, variables

    def _content(self, collector: Collector, request: RolloutRequest) -> Arrays | None:
        return collector.collect(request.step, request.steps, cut=not self._schedule.steps_per_update)

    def _start(self, request: RolloutRequest) -> Collector:
        """Build the collector. Its seeds include the version, so a restarted actor plays new episodes."""
        actor_spec = self._actor_spec
        env = self._env
        owner = (self._index, request.version)
        agent = exploring_agent(
            actor_spec.config,
            actor_spec.spec,
            self._model,
            method_of(actor_spec.config).actor,
            env.num_envs,
            *owner,
        )
        rng = stream(actor_spec.config.seed, "envs", *owner)
        return Collector(actor_spec.config, env, agent, rng, self._tally, self._watch, request.step)


class GradientWorker(Actor):
    """An actor that sends gradients in place of experience, as in A3C. It has its own learner and buffer."""

    def _build(self, scratch: Path) -> tuple[NetworkModel, Past | None, weights.Variables]:
        config = self._actor_spec.config
        own = config.replaced(seed=int(stream(config.seed, "sampling", self._index).integers(2**31)))
        system = build_system(own, self._actor_spec.spec, scratch)
        self._learning = Learning(own, system)
        self._exchange = Exchange(system.updater)
        variables = self._exchange.variables | (system.past.variables if system.past else {})
        return NetworkModel(system.explore, config.kernels), system.past, variables

    def _content(self, collector: Collector, request: RolloutRequest) -> Arrays | None:
        learning = self._learning
        learning.sync(request.step)
        learning.add(super()._content(collector, request))
        progress = min((request.step + request.steps) / self._actor_spec.config.horizon, 1.0)
        with self._watch("sampling"):
            _, batch = next(learning.buffer.sample(1, progress))
        with self._watch("update"):
            message, metrics = self._exchange.compute(batch, progress)
        self._version = None  # that moved this copy's statistics
        self._tally.add(metrics)
        return message
