"""Learning in this process, from what actors on Ray send."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from marl.config.common import Config
from marl.networks import weights
from marl.runners.collector import collection_metrics
from marl.runners.learning import Learning
from marl.runners.ray.messages import RolloutRequest
from marl.runners.system import System
from marl.update.exchange import Exchange
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.runners.ray.pool import ActorPool, Arrival

_SECONDS_TO_WAIT = 0.5  # before `advance` returns, so that a signal is heard


class RemoteRunner:
    """A `Runner` that learns in this process, while a pool of actors collects.

    Each actor holds at most two requests, which bounds the queue and so the policy's lag. A synchronous
    learner requests one round at a time. The others keep every actor busy, and a round is whichever
    rollouts arrive first.
    """

    def __init__(self, config: Config, system: System, pool: ActorPool) -> None:
        self._config = config
        self._pool = pool
        schedule = config.schedule
        self.learning = Learning(config, system)
        self._exchange = Exchange(system.updater) if config.has_workers else None
        self._sent = self._exchange.variables if self._exchange else weights.named_variables(system.explore)
        if system.past:
            self._sent = self._sent | system.past.variables
        self._synchronous = not (
            schedule.steps_per_update or (schedule.any_lag and schedule.lag) or config.has_workers
        )
        # A second request keeps an actor busy during an update. A gradient worker needs fresh weights.
        self._depth = 1 if self._synchronous or config.has_workers else 2
        self._arrived: list[Arrival] = []
        self._published: tuple[int, int, Any] | None = None  # version, updates, reference
        self._episodes = 0
        self.step = 0
        self.latest: Arrays | None = None

    def advance(self) -> None:
        """Run one round or, if its rollouts are slow to come, a part of it."""
        config = self._config
        learning = self.learning
        if learning.catch_up(self.step):
            return
        goal = min((self.step // config.round_steps + 1) * config.round_steps, config.steps)
        limit = goal if self._synchronous else config.steps
        overlap = self._synchronous and learning.schedule.lag > 0
        self._request_rollouts(self._depth, limit)
        if overlap:
            learning.due(self.step)()
        while self._steps_here() < goal:
            self._request_rollouts(1, limit)
            if (arrival := self._pool.take(_SECONDS_TO_WAIT)) is None:
                return
            self._arrived.append(arrival)
        arrived = self._arrived
        self._arrived = []
        for arrival in sorted(arrived, key=lambda arrival: arrival.request.step):
            self._accept(arrival)
        if (not overlap or self.step == config.steps) and not learning.catch_up(self.step):
            learning.due(self.step)()
        learning.sync(self.step)
        self._published = None

    def metrics(self) -> dict[str, float]:
        return collection_metrics(self._config, self.step, self._episodes) | {"actors": self._pool.working}

    def state(self) -> dict[str, Any]:
        """Return the state to checkpoint. Rollouts in flight are neither saved nor counted yet."""
        return {"step": self.step, "learning": self.learning.state(), "episodes": self._episodes}

    def restore(self, state: dict[str, Any], source: str) -> None:
        self.learning.restore(state["learning"], source)
        self.step = state["step"]
        local = (part["episodes"] for key, part in state.items() if key.startswith("collector"))
        self._episodes = state.get("episodes", 0) + sum(local)

    def close(self) -> None:
        """Do nothing, since whoever opened the pool closes it."""

    def _steps_here(self) -> int:
        return self.step + sum(arrival.request.steps for arrival in self._arrived)

    def _request_rollouts(self, depth: int, limit: int) -> None:
        """Send requests until each actor holds `depth`, or all steps up to `limit` are requested."""
        pool = self._pool
        learning = self.learning
        step = self._steps_here() + pool.steps_requested
        for actor in (actor for held in range(1, depth + 1) for actor in pool.with_room(held)):
            steps = min(pool.actor_spec.num_envs(actor) * (self._config.rollout_steps or 1), limit - step)
            if steps <= 0:
                return
            if self._published is None:
                self._published = self.step, learning.updates, pool.publish(weights.read(self._sent))
            version, updates, reference = self._published
            pool.request(actor, RolloutRequest(step, steps, version, updates), reference)
            step += steps

    def _accept(self, arrival: Arrival) -> None:
        learning = self.learning
        request = arrival.request
        rollout = arrival.rollout
        learning.tally.add({"policy_lag": learning.updates - request.updates, "queue_depth": arrival.waiting})
        learning.tally.merge(rollout.sums)
        for phase, seconds in rollout.seconds.items():
            learning.watch.seconds[phase] += seconds
        self._episodes += rollout.episodes
        if rollout.content is not None:
            self.latest = content = {key: array.copy() for key, array in rollout.content.items()}
            if self._exchange:
                progress = min((self.step + request.steps) / self._config.horizon, 1.0)
                with learning.watch("update"):
                    self._exchange.apply(content, learning.rate(self.step), progress)
                learning.ranges.add(content)
                learning.updates += 1
            else:
                learning.add(content)
        self.step += request.steps
