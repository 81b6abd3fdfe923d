"""Learning in this process, from what actors on Ray send."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from marl.config.common import Config
from marl.learners.exchange import Exchange
from marl.networks import weights
from marl.runners.collector import collection_metrics
from marl.runners.learning import Learning
from marl.runners.ray.messages import Order
from marl.runners.system import System
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.runners.ray.pool import Arrival, Fleet

_SECONDS_TO_WAIT = 0.5  # before `advance` returns, so that a signal is heard


class RemoteRunner:
    """Actors work to orders. Each holds only a few, which bounds the queue and so the policy's lag.

    A synchronous learner orders one round at a time. The others keep every actor busy, and a round is
    whichever rollouts arrive first.
    """

    def __init__(self, config: Config, system: System, fleet: Fleet) -> None:
        self._config, self._fleet, pace = config, fleet, system.pace
        self.learning = Learning(config, system)
        self._exchange = Exchange(system.learner) if config.has_workers else None
        self._sent = self._exchange.variables if self._exchange else weights.named_variables(system.explore)
        self._synchronous = not (pace.steps_per_update or (pace.any_lag and pace.lag) or config.has_workers)
        # A second order keeps an actor busy during an update. A worker must sync just before its rollout.
        self._depth = 1 if self._synchronous or config.has_workers else 2
        self._arrived: list[Arrival] = []
        self._published: tuple[int, int, Any] | None = None  # version, updates, reference
        self._episodes = 0
        self.step = 0
        self.latest: Arrays | None = None

    def advance(self) -> None:
        """Run one round or, if its rollouts are slow to come, a part of it."""
        config, learning = self._config, self.learning
        goal = min((self.step // config.round_steps + 1) * config.round_steps, config.steps)
        limit = goal if self._synchronous else config.steps
        overlap = self._synchronous and learning.pace.lag > 0
        self._give_orders(self._depth, limit)
        if overlap:
            learning.due(self.step)()
        while self._steps_here() < goal:
            self._give_orders(1, limit)
            if (arrival := self._fleet.take(_SECONDS_TO_WAIT)) is None:
                return
            self._arrived.append(arrival)
        arrived, self._arrived = self._arrived, []
        for arrival in sorted(arrived, key=lambda arrival: arrival.order.step):
            self._accept(arrival)
        if not overlap or self.step == config.steps:
            learning.due(self.step)()
        learning.sync(self.step)
        self._published = None

    def metrics(self) -> dict[str, float]:
        return collection_metrics(self._config, self.step, self._episodes) | {"actors": self._fleet.working}

    def state(self) -> dict[str, Any]:
        """Rollouts in flight are not saved. They are not counted yet, either."""
        return {"step": self.step, "learning": self.learning.state(), "episodes": self._episodes}

    def restore(self, state: dict[str, Any], source: str) -> None:
        self.learning.restore(state["learning"], source)
        self.step = state["step"]
        local = (part["episodes"] for key, part in state.items() if key.startswith("collector"))
        self._episodes = state.get("episodes", 0) + sum(local)

    def close(self) -> None:
        """The fleet is closed by whoever opened it."""

    def _steps_here(self) -> int:
        return self.step + sum(arrival.order.steps for arrival in self._arrived)

    def _give_orders(self, depth: int, limit: int) -> None:
        """Until each actor has `depth`, or the run's steps up to `limit` are all spoken for."""
        fleet, learning = self._fleet, self.learning
        step = self._steps_here() + fleet.steps_on_order
        for actor in (actor for held in range(1, depth + 1) for actor in fleet.with_room(held)):
            steps = min(fleet.brief.num_envs(actor) * (self._config.rollout_steps or 1), limit - step)
            if steps <= 0:
                return
            if self._published is None:
                self._published = self.step, learning.updates, fleet.publish(weights.read(self._sent))
            version, updates, reference = self._published
            fleet.order(actor, Order(step, steps, version, updates, learning.pace), reference)
            step += steps

    def _accept(self, arrival: Arrival) -> None:
        learning, order, rollout = self.learning, arrival.order, arrival.rollout
        learning.tally.add({"policy_lag": learning.updates - order.updates, "queue_depth": arrival.waiting})
        learning.tally.merge(rollout.sums)
        for phase, seconds in rollout.seconds.items():
            learning.watch.seconds[phase] += seconds
        self._episodes += rollout.episodes
        if rollout.content is not None:
            self.latest = content = {key: array.copy() for key, array in rollout.content.items()}
            if self._exchange:
                with learning.watch("update"):
                    self._exchange.apply(content, learning.rate(self.step))
                learning.updates += 1
            else:
                learning.add(content)
        self.step += order.steps
