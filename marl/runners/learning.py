"""The learning half of a run: which updates are due, and when the acting copy follows."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from marl.agents.model import ExploreCopy
from marl.config.common import Config
from marl.networks import weights
from marl.networks.weights import Variables
from marl.runners.system import System
from marl.runners.tally import Stopwatch, Tally
from marl_envs.spec import Arrays

_SECONDS_AT_ONCE = 4.0  # of updates, between two chances to show progress or to stop


class Learning:
    """The number of updates and their learning rates follow from the step count alone."""

    def __init__(self, config: Config, system: System) -> None:
        self._config = config
        self.updater, self.buffer, self.schedule = system.updater, system.buffer, config.schedule
        self.network = self.updater.learner.networks["agent"]
        self.tally, self.watch = Tally(), Stopwatch()
        self.updates = 0
        self._seconds_per_update = math.inf
        noisy = config.exploration.parameter_noise.peak > 0
        self._explore = ExploreCopy(
            self.network, system.explore, max(self.schedule.lag - 1, 0), noisy, config.seed
        )
        for batch in self.buffer.initial_contents():
            self.updater.observe(batch)
        self.start_from({}, "", whole=False)

    def start_from(self, arrays: Arrays, source: str, whole: bool = True) -> None:
        """Put these weights into every copy. They must be all that it has, unless `whole` is false."""
        self.updater.start_from(arrays, source, whole)
        self._explore.fill()

    def add(self, experience: Arrays | None) -> None:
        if experience is not None:
            with self.watch("sampling"):
                if self.schedule.steps_per_update:
                    self.updater.observe(experience)
                self.buffer.add(experience)

    def due(
        self,
        step: int,
        preview: Callable[[Arrays, float], None] = lambda batch, progress: None,
        calls: int | None = None,
    ) -> Callable[[], None]:
        """The work that is due after `step` steps, to run on any thread. `preview` sees each batch first.

        The first batch is sampled here. Otherwise each of NumPy's many small calls would wait for the
        interpreter lock, which collection holds. `calls` limits the calls of the updater, each of which may
        make many updates.
        """
        rates = self._rates(step)
        if not rates:
            return lambda: None
        progress = min(step / self._config.steps, 1.0)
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
        """The updates from replay that `step` steps have earned, and that have not been made."""
        schedule = self.schedule
        if not (schedule.steps_per_update and self.buffer.ready()):
            return 0
        return max(int((step - schedule.warmup_steps) / schedule.steps_per_update) - self.updates, 0)

    def catch_up(self, step: int) -> bool:
        """If the updates that are owed would take long, make some. Says whether more are owed after that.

        They are cut only between the calls that `due` would make anyway, so the clock changes no number.
        """
        if self.owed(step) <= _SECONDS_AT_ONCE / max(self._seconds_per_update, 1e-9):
            return False
        self.due(step, calls=1)()
        return self.owed(step) > 0

    def sync(self, step: int) -> None:
        """Move the acting copy on. This is the only place where it changes."""
        self._explore.sync(step, self._config.exploration.parameter_noise.at(step, self._config.steps))

    def rate(self, step: float) -> float:
        return self._config.lr * self._config.lr_schedule.at(step, self._config.steps)

    def state(self) -> dict[str, Any]:
        return {
            "variables": weights.read(self._variables),
            "buffer": self.buffer.save(),
            "updates": self.updates,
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
        self.updates, self.tally.sums, self.watch.seconds = state["updates"], state["tally"], state["seconds"]

    @property
    def weights(self) -> Variables:
        """The online networks' variables, by name."""
        return self.updater.state.weights

    @property
    def _variables(self) -> Variables:
        return self.updater.state.variables | self._explore.variables

    def _rates(self, step: int) -> list[float]:
        """A learning rate for each update that is due, as of the start of the steps that earned it."""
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
