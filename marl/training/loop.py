"""Drive a runner to the end of its run, logging, evaluating and checkpointing between rounds."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.model import NetworkModel
from marl.agents.uniform import Uniform
from marl.algorithms import RECIPES
from marl.batch import select
from marl.config.common import Config
from marl.config.metric import CPU_SECONDS, Metric
from marl.errors import EnvError, NotFinite, RunError
from marl.evaluation.scoring import episode_seeds, play
from marl.networks import weights
from marl.runners.base import Runner
from marl.runners.retries import Failures
from marl.runners.system import stream
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl.store.metrics import MetricsWriter, read_rows
from marl.training import health
from marl.training.callbacks import Callback, Watcher, ask_to_stop
from marl.training.curve import draw_curve
from marl.training.machine import describe_runtime, record_runtime
from marl.training.progress import ProgressView
from marl.training.signals import Stopped, StopRequest
from marl.training.wandb_logger import wandb_logger
from marl.training.warm_start import Start, agent_weights
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv

log = logging.getLogger("marl")


class Training:
    """Nothing here touches the runner's numbers: how often a run is watched or saved never changes it."""

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        runner: Runner,
        eval_env: TeamEnv | None,
        stop: StopRequest,
        failures: Failures,
    ) -> None:
        self._config, self._folder, self._runner, self._eval_env = config, folder, runner, eval_env
        self._learning, self._stop, self._failures = runner.learning, stop, failures
        self._values = health.ValueWatch(config)
        self._metrics, self._checkpoints = MetricsWriter(folder), Checkpoints(folder.checkpoints)
        self._selector = partial(
            RECIPES[config.algo].selector, NetworkModel(self._learning.network, config.kernels)
        )
        self._last = {"log": 0, "eval": -1, "checkpoint": 0}  # the step at which each was last done
        self._metric = Metric.parse(config.metric)
        self._best: float | None = None
        self._callbacks: list[Callback] = []
        self._ending = False  # a callback has asked to stop; checkpoints keep this, so a kill cannot undo it
        self._seconds = self._logged_seconds = 0.0
        self._zero = self._saved_at = time.monotonic()
        self._cpu_zero = time.process_time()

    @property
    def step(self) -> int:
        return self._runner.step

    def start_from(self, start: Start) -> None:
        """Take these weights, and save them at once, so that the run no longer needs their source."""
        own = self._learning.updater.weights
        arrays = agent_weights(start, own, self._config) if start.scope == "agent" else start.arrays
        self._learning.start_from(arrays, str(start.source), whole=start.scope == "all")
        self.checkpoint()

    def restore(self) -> bool:
        """Go back to the last whole checkpoint or, with none, to the start. Says whether there was one."""
        position = [0, 0]

        def restore(state: dict[str, Any], source: str) -> None:
            self._failures.count = state.get("env_failures", 0)
            self._runner.restore(state["runner"], source)
            position[:] = state["metrics_position"]
            self._last, self._best = state["last"], state["best_return"]
            self._seconds, self._logged_seconds = state["seconds"], state["logged_seconds"]
            self._ending = state.get("ending", False)
            self._cpu_zero = time.process_time() - state.get("cpu_seconds", 0.0)

        found = self._checkpoints.restore(restore)
        self._metrics.rewind(position, self.step)
        for row in read_rows(self._folder.metrics_file):
            self._values.add(row)
        self._release_replay()
        return found

    def run(self, progress: bool, callbacks: list[Callback]) -> None:
        if self._ending and self._folder.status == "stopped":  # that stop is over, and the run is to go on
            self._ending, self._zero = False, time.monotonic() - self._seconds
            self.checkpoint()
        earlier = [text for text in self._folder.warnings if not text.startswith(health.ABOUT_THE_END)]
        self._folder.note(status="running", warnings=earlier)
        path = self._folder.path
        self._warn(record_runtime(self._folder, describe_runtime(self._learning.updater.backend.name)))
        with (
            wandb_logger(self._config, self._folder) as loggers,
            ProgressView(self._runner.step, self._config.steps, progress, self._metric) as view,
        ):
            self._callbacks = [*loggers, *callbacks]
            self._zero, self._saved_at = time.monotonic() - self._seconds, time.monotonic()
            try:
                self._loop(view)
                if self.step == self._config.steps:
                    self._warn(self._verdicts())
            except Stopped:
                self.checkpoint()
                self._finish("interrupted")
                view.say(f"Stopped at step {self._runner.step:,}. Go on with: marl-run resume {path}")
                raise self._stop.exception() from None
            except Exception as error:
                with suppress(RunError):  # the disk may be full
                    if isinstance(error, EnvError):
                        self.checkpoint()
                        view.say(
                            f"The env failed, and step {self.step:,} is saved. To survive failures, set "
                            f"env_retries in the run's config.yaml. Go on with: marl-run resume {path}"
                        )
                with suppress(RunError):
                    self._folder.set_status("failed")
                    self._draw()
                if isinstance(error, NotFinite):
                    raise health.explained(error, self.step, self._folder) from None
                raise
            self._finish("finished" if self.step == self._config.steps else "stopped")
            if self.step < self._config.steps:
                view.say(f"A callback stopped the run at step {self.step:,}.")

    def _warn(self, texts: list[str]) -> None:
        for text in texts:
            log.warning(text)
        self._folder.keep_warnings(texts)

    def _verdicts(self) -> list[str]:
        """What is wrong with the finished run. Random play on the evaluation's episodes is the yardstick."""
        if not self._learning.updates:
            return [health.UNTRAINED]
        evaluations = [row for row in read_rows(self._folder.metrics_file) if "eval_return_mean" in row]
        if not (self._eval_env and evaluations):
            return []
        env, seeds = self._eval_env, episode_seeds(self._config.seed, self._config.eval_episodes or 1)
        agent = TeamAgent(Uniform(env.spec, stream(self._config.seed, "random play")), env.num_envs)
        try:
            return health.verdicts(evaluations, play(env, agent, seeds, self._stop.check).returns)
        except EnvError:
            return []  # the run itself is whole

    def _loop(self, view: ProgressView) -> None:
        config, runner = self._config, self._runner
        last_step = None
        while True:
            row = {}
            if self._due("log", config.log_every):
                row = self._announce(self._log())
            if self._eval_env and self._due("eval", config.eval_every):
                row = self._announce(self._evaluate(self._eval_env))
            overdue = 0 < config.checkpoint_seconds < time.monotonic() - self._saved_at
            if self._due("checkpoint", config.checkpoint_every) or overdue or self._at_end:
                self.checkpoint()
            view.show(self.step, row, self._learning.owed(self.step) if self.step == last_step else 0)
            last_step = self.step
            if self._at_end:
                return
            self._stop.check()
            for callback in self._callbacks:
                if isinstance(callback, Watcher):
                    callback.between_rounds()
            runner.advance()

    @property
    def _at_end(self) -> bool:
        return self._ending or (self.step == self._config.steps and not self._in_last_updates)

    @property
    def _in_last_updates(self) -> bool:
        return self.step == self._config.steps and self._learning.owed(self.step) > 0

    def _due(self, what: str, every: int | None) -> bool:
        if self._in_last_updates:
            return False
        step, last = self._runner.step, self._last[what]
        # An early stop adds no training row, which would come after the evaluation that caused it.
        closing = step == self._config.steps if what == "log" else self._at_end
        return step > last and (closing or step == 0 or bool(every and step // every > last // every))

    def _announce(self, row: dict[str, float]) -> dict[str, float]:
        self._warn(self._values.add(row))
        # An untrained policy's evaluation is too early to stop at.
        self._ending |= ask_to_stop(self._callbacks, row) and self.step > 0
        return row

    def _row(self) -> dict[str, float]:
        seconds = round(time.monotonic() - self._zero, 3)
        failures = {"env_failures": self._failures.count} if self._failures.allowed else {}
        return {"step": self._runner.step, "updates": self._learning.updates, "seconds": seconds, **failures}

    def _log(self) -> dict[str, float]:
        config, step, row = self._config, self._runner.step, self._row()
        row |= {
            **self._runner.metrics(),
            **self._learning.tally.take(),
            "lr": self._learning.rate(step),
        }
        row["steps_per_second"] = round(
            (step - self._last["log"]) / max(row["seconds"] - self._logged_seconds, 1e-3), 1
        )
        row |= {
            f"{phase}_seconds": round(seconds, 3) for phase, seconds in self._learning.watch.seconds.items()
        }
        self._metrics.write(row)
        if config.histograms:
            arrays = {f"weights/{name}": array for name, array in self._weights().items()}
            if latest := self._runner.latest:
                seen = select(latest, "obs", "state")
                arrays |= {f"inputs/{key}": latest[key][:, :-1][latest["mask"]] for key in seen}
            self._metrics.histograms(step, arrays)
        self._last["log"], self._logged_seconds = step, row["seconds"]
        return row

    def _evaluate(self, env: TeamEnv) -> dict[str, float]:
        seeds = episode_seeds(self._config.seed, self._config.eval_episodes or 1)
        result = play(
            env, TeamAgent(self._selector(env.spec, self._config), env.num_envs), seeds, self._stop.check
        )
        row = self._row() | {f"eval_info_{key}": value for key, value in result.info.items()}
        row |= {f"eval_info_{key}_episodes": count for key, count in result.info_counts.items()}
        row |= {
            f"eval_{key}": getattr(result, key)
            for key in ("return_mean", "return_std", "length_mean", "episodes")
        }
        row[CPU_SECONDS] = round(time.process_time() - self._cpu_zero, 1)
        self._metrics.write(row)
        score = self._metric.score(row)
        if score is not None and (self._best is None or score >= self._best):
            self._best = score
            self._checkpoints.write_best(self._weights())
            self._folder.note(best_step=self.step)
        self._last["eval"] = self._runner.step
        return row

    def checkpoint(self) -> None:
        if not all(np.isfinite(array).all() for array in self._weights().values()):
            raise NotFinite(
                "The weights are no longer finite. Lower `lr`, or scale with `obs.*` and `reward.*`."
            )
        self._last["checkpoint"], self._saved_at = self._runner.step, time.monotonic()
        state = {
            "runner": self._runner.state(),
            "files": self._learning.buffer.files(),
            "metrics_position": self._metrics.position(),
            "last": self._last,
            "env_failures": self._failures.count,
            "best_return": self._best,
            "ending": self._ending and self.step < self._config.steps,
            "seconds": time.monotonic() - self._zero,
            "cpu_seconds": time.process_time() - self._cpu_zero,
            "logged_seconds": self._logged_seconds,
        }
        self._checkpoints.write(self._runner.step, state)
        if self._config.keep_checkpoints != "all":
            self._checkpoints.prune(
                self._config.keep_checkpoints, self._folder.record().get("kept_steps", [])
            )
        self._release_replay()

    def _release_replay(self) -> None:
        self._learning.buffer.release(self._checkpoints.needed_files(self._config.resumable_checkpoints))

    def _weights(self) -> Arrays:
        return weights.read(self._learning.updater.weights)

    def _finish(self, status: str) -> None:
        self._draw()
        self._folder.set_status(status)

    def _draw(self) -> None:
        draw_curve(read_rows(self._folder.metrics_file), self._config, self._folder.curve)
