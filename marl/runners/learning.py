"""The learning half of a run: which updates are due, and when the acting copy follows."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from marl.agents.model import ExploreCopy
from marl.config.common import Config
from marl.data.ranges import RangeWatch
from marl.networks import weights
from marl.networks.weights import Variables
from marl.runners.system import System
from marl.runners.tally import Stopwatch, Tally
from marl.update.after_update import AfterUpdate
from marl_envs.check.habits import masks_shown
from marl_envs.spec import Arrays

_SECONDS_AT_ONCE = 4.0  # of updates, between two chances to show progress or to stop


class Learning:
    """Schedules a run's updates. Their number and learning rates follow from the step count alone.

    Attributes:
        masks: As `TeamSpec.masks`, with those that showed only in training and not in the trial before it.
        ranges: The range of each reading in the experience so far.
    """

    def __init__(self, config: Config, system: System) -> None:
        self._config = config
        self.updater = system.updater
        self.buffer = system.buffer
        self.past = system.past
        self.schedule = config.schedule
        self.network = self.updater.learner.networks["agent"]
        self.tally = Tally()
        self.watch = Stopwatch()
        self.updates = 0
        learner = self.updater.learner
        self._after_update = AfterUpdate(learner) if learner.overrides("after_update") else None
        self._team = self.updater.learner.spec.team
        self.masks = dict(self._team.masks)
        self.ranges = RangeWatch(self._team)
        self._seconds_per_update = math.inf
        noisy = config.exploration.parameter_noise.peak > 0
        self._explore = ExploreCopy(
            self.network, system.explore, max(self.schedule.lag - 1, 0), noisy, config.seed
        )
        for batch in self.buffer.initial_contents():
            self.updater.observe(batch)
            self.ranges.add(batch)
        self.start_from({}, "", whole=False)

    def start_from(self, arrays: Arrays, source: str, whole: bool = True) -> None:
        """Load weights into every copy of the networks. With `whole`, none may be missing."""
        self.updater.start_from(arrays, source, whole)
        self._explore.fill()
        if self.past:
            self.past.start_from(self.network)

    def add(self, experience: Arrays | None) -> None:
        if experience is not None:
            with self.watch("sampling"):
                if self.schedule.steps_per_update:
                    self.updater.observe(experience)
                self.buffer.add(experience)
                self.ranges.add(experience)
                if len(self.masks) < self._team.n_agents:
                    self.masks = masks_shown(self._team, experience) | self.masks

    def due(
        self,
        step: int,
        preview: Callable[[Arrays, float], None] = lambda batch, progress: None,
        calls: int | None = None,
    ) -> Callable[[], None]:
        """Return a function that runs the updates due at `step`, on any thread.

        `preview` sees each batch before its update.

        The first batch is sampled here. Otherwise each of NumPy's many small calls would wait for the
        interpreter lock, which collection holds. `calls` limits the calls of the updater, each of which may
        make many updates.
        """
        rates = self._rates(step)
        if not rates:
            return lambda: None
        progress = min(step / self._config.horizon, 1.0)
        samples = self._timed(self.buffer.sample(len(rates), progress))
        first = next(samples)

        def work() -> None:
            done = 0
            for count, batch in itertools.islice(itertools.chain([first], samples), calls):
                preview(batch, progress)
                began = time.monotonic()
                with self.watch("update"):
                    metrics, errors = self.updater.update(batch, rates[done : done + count], progress)
                self._seconds_per_update = (time.monotonic() - began) / count
                self.buffer.report(errors)
                self.tally.add(metrics, count)
                done += count
            self.updates += done

        return work

    def owed(self, step: int) -> int:
        """Count the updates from replay that are due after `step` steps, and have not been made."""
        schedule = self.schedule
        if not (schedule.steps_per_update and self.buffer.ready()):
            return 0
        return max(int((step - schedule.warmup_steps) / schedule.steps_per_update) - self.updates, 0)

    def catch_up(self, step: int) -> bool:
        """Run some of the owed updates if all would take long, and tell whether more are owed after that.

        They are cut only between the calls that `due` would make anyway, so the clock changes no number.
        """
        if self.owed(step) <= _SECONDS_AT_ONCE / max(self._seconds_per_update, 1e-9):
            return False
        self.due(step, calls=1)()
        return self.owed(step) > 0

    def sync(self, step: int) -> None:
        """End a round, and refresh the acting copy of the network. It changes only here."""
        if self._after_update:
            self._after_update(self.updates)
        self._explore.sync(step, self._config.exploration.parameter_noise.at(step, self._config.steps))
        if self.past:
            self.past.follow(self.network, step)

    def rate(self, step: float) -> float:
        return self._config.lr * self._config.lr_schedule.at(step, self._config.steps)

    def state(self) -> dict[str, Any]:
        return {
            "variables": weights.read(self._variables),
            "buffer": self.buffer.save(),
            "updates": self.updates,
            "ranges": self.ranges.state(),
            **({"after_update": self._after_update.state()} if self._after_update else {}),
            "tally": self.tally.sums,
            "seconds": self.watch.seconds,
        }

    def restore(self, state: dict[str, Any], source: str) -> None:
        self.buffer.restore(state["buffer"])
        variables = self._variables
        # An optimizer's slots for a weight that is now frozen have no place, and are not missed.
        kept = {
            k: v for k, v in state["variables"].items() if k in variables or not k.startswith("optimizer")
        }
        weights.load(variables, kept, source)
        self.updates = state["updates"]
        self.ranges.restore(state.get("ranges", self.ranges.state()))
        if self._after_update:
            self._after_update.restore(state["after_update"])
        self.tally.sums = state["tally"]
        self.watch.seconds = state["seconds"]

    @property
    def weights(self) -> Variables:
        """The online networks' variables, by name."""
        return self.updater.state.weights

    @property
    def _variables(self) -> Variables:
        return (
            self.updater.state.variables
            | self._explore.variables
            | (self.past.variables if self.past else {})
        )

    def _rates(self, step: int) -> list[float]:
        """List a learning rate for each due update, taken at the start of the steps that it is due for."""
        schedule = self.schedule
        if not self.buffer.ready():
            return []
        if not schedule.steps_per_update:
            return [self.rate(self.updates * self._config.round_steps)]
        return [
            self.rate(schedule.warmup_steps + n * schedule.steps_per_update)
            for n in range(self.updates, self.updates + self.owed(step))
        ]

    def _timed(self, samples: Iterator[tuple[int, Arrays]]) -> Iterator[tuple[int, Arrays]]:
        while True:
            with self.watch("sampling"):
                sample = next(samples, None)
            if sample is None:
                return
            yield sample
