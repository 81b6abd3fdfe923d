"""Drive a runner to the end of its run, logging, evaluating and checkpointing between rounds."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from marl.batch import select
from marl.config.common import Config
from marl.config.metric import CPU_SECONDS, EXCESS, Metric
from marl.config.tasks import TASK
from marl.errors import EnvError, NotFinite, RunError
from marl.learners.penalties import Penalised
from marl.networks import weights
from marl.runners.base import Runner
from marl.runners.retries import Failures
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl.store.metrics import MetricsWriter, read_rows
from marl.training import final, health
from marl.training.callbacks import Callback, Deadline, Watcher, ask_to_stop
from marl.training.conclusion import conclude
from marl.training.curve import draw_curve
from marl.training.machine import describe_runtime, record_runtime
from marl.training.multipliers import Steering
from marl.training.progress import ProgressView, RunProgress
from marl.training.scorer import Scorer
from marl.training.signals import Stopped, StopRequest
from marl.training.task_curves import TaskCurves
from marl.training.teams import OtherSides
from marl.training.wandb_logger import wandb_logger
from marl.training.warm_start import Start, agent_weights
from marl_envs.limits import unlimited_cost
from marl_envs.metrics import SUMMED
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv

log = logging.getLogger("marl")


class Training:
    """Runs the training loop. How often it logs, evaluates or saves never changes what is learnt."""

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        runner: Runner,
        eval_env: TeamEnv | None,
        stop: StopRequest,
        failures: Failures,
        trial_env: TeamEnv | None = None,
        other_sides: OtherSides | None = None,
        task_curves: TaskCurves | None = None,
    ) -> None:
        self._other_sides = other_sides
        self._task_curves = task_curves
        self._config = config
        self._folder = folder
        self._runner = runner
        self._eval_env = eval_env
        self._learning = runner.learning
        self._stop = stop
        self._failures = failures
        self._values = health.ValueWatch(config)
        self._metrics = MetricsWriter(folder.metrics_file, folder.tensorboard)
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._scorer = Scorer(config, folder, self._learning, stop.check)
        self._steering = None
        if trial_env:
            rewards = self._learning.updater.learner.reward_scaling
            assert isinstance(rewards, Penalised)
            self._steering = Steering(config, rewards, partial(self._scorer.greedy, trial_env))
        self._last = {"log": 0, "eval": -1, "checkpoint": 0}  # the step at which each was last done
        self._metric = Metric.parse(config.metric)
        self._evaluations: list[dict[str, float]] = []
        self._has_cautioned = False  # of a cost that nothing limits
        self._callbacks: list[Callback] = []
        self._deadline: Deadline | None = None
        self._ending = False  # a callback has asked to stop; checkpoints keep this, so a kill cannot undo it
        self._is_paused = False  # by a `Deadline`, so the run will go on and has no verdict yet
        self._seconds = self._logged_seconds = 0.0
        self._zero = self._saved_at = time.monotonic()
        self._cpu_zero = time.process_time()

    @property
    def step(self) -> int:
        return self._runner.step

    def start_from(self, start: Start) -> None:
        """Load these weights, and checkpoint at once, so that the run no longer needs their source."""
        own = self._learning.weights
        arrays = agent_weights(start, own, self._config) if start.scope == "agent" else start.arrays
        self._learning.start_from(arrays, str(start.source), whole=start.scope == "all")
        self.checkpoint()

    def restore(self) -> bool:
        """Restore the last undamaged checkpoint or, with none, the start. Tell whether there was one."""
        position = 0
        best: list[dict[str, float]] = []

        def restore(state: dict[str, Any], source: str) -> None:
            nonlocal position
            best[:] = state.get("best", [])
            self._failures.count = state["env_failures"]
            self._runner.restore(state["runner"], source)
            position = state["metrics_position"]
            self._last = state["last"]
            if self._steering:
                self._steering.restore(state["limits"])
            self._seconds = state["seconds"]
            self._logged_seconds = state["logged_seconds"]
            self._ending = state["ending"]
            self._cpu_zero = time.process_time() - state["cpu_seconds"]

        found = self._checkpoints.restore(restore)
        self._metrics.rewind(position, self.step)
        rows = read_rows(self._folder.metrics_file)
        for row in rows:
            self._values.add(row)
        by_step = {row["step"]: row for row in [*best, *rows] if "eval_return_mean" in row}
        self._evaluations = [by_step[step] for step in sorted(by_step)]
        self._release_replay()
        return found

    def run(self, progress: bool, callbacks: list[Callback]) -> None:
        if self._ending and self._folder.status == "stopped":  # that stop is over, and the run is to go on
            self._ending = False
            self._zero = time.monotonic() - self._seconds
            self.checkpoint()
        self._note_start()
        command = self._folder.resume_command
        self._warn(record_runtime(self._folder, describe_runtime(self._learning.updater.state.backend.name)))
        with (
            self._metrics.recording(),
            wandb_logger(self._config, self._folder) as loggers,
            ProgressView(progress) as view,
        ):
            self._callbacks = [*loggers, *callbacks]
            self._deadline = next((each for each in callbacks if isinstance(each, Deadline)), None)
            self._zero = time.monotonic() - self._seconds
            self._saved_at = time.monotonic()
            try:
                self._loop(view)
                if not self._is_paused:
                    self._conclude()
            except Stopped:
                self.checkpoint()
                self._finish("interrupted")
                view.say(f"Stopped at step {self._runner.step:,}. Go on with: {command}")
                raise self._stop.exception() from None
            except Exception as error:
                with suppress(RunError):  # the disk may be full
                    if isinstance(error, EnvError):
                        self.checkpoint()
                        view.say(
                            f"The env failed, and step {self.step:,} is saved. To survive failures, set "
                            f"env_retries in the run's config.yaml. Go on with: {command}"
                        )
                with suppress(RunError):
                    self._folder.set_status("failed")
                    self._draw()
                if isinstance(error, NotFinite):
                    raise health.explained(error, self.step, self._folder) from None
                raise
            self._finish("finished" if self.step == self._config.steps else "stopped")
            if self.step < self._config.steps and not self._is_paused:
                view.say(f"A callback stopped the run at step {self.step:,}.")

    def _note_start(self) -> None:
        """Mark the run as running, and drop the warnings about its previous final policy."""
        record = self._folder.record()
        lapsed = record.get("final", {}).get("warnings", [])
        best = final.ranked(self._evaluations, self._metric)[:1]
        self._folder.note(
            status="running",
            warnings=[text for text in self._folder.warnings if text not in lapsed],
            summed=dict.fromkeys([*SUMMED, *self._config.limits], self.step) | record.get("summed", {}),
            best_step=record.get("best_step", best[0]["step"] if best else None),
        )
        self._note_interim_final()

    def _warn(self, texts: list[str]) -> None:
        for text in texts:
            log.warning(text)

    def _note_interim_final(self) -> None:
        """Record the final policy in case the run gets no further, judged by its evaluations so far."""
        record = self._folder.record()
        choice = final.Final(warnings=[] if self._learning.updates else [health.UNTRAINED])
        may_go_back = record.get("best_step") is not None and not self._config.is_scored_in_part
        if may_go_back and final.has_fallen(self._evaluations, self._metric):
            choice.step = record["best_step"]
            choice.warnings.append(final.fall_warning(self._evaluations, self._metric, record["best_step"]))
        if self._evaluations and self._evaluations[-1].get(EXCESS):
            choice.step = record.get("best_step")
            choice.met = not all(row.get(EXCESS) for row in self._evaluations)
            choice.warnings = [] if choice.met else [f"{final.BROKEN} so far. Do not put it into service."]
            if choice.met and choice.step == 0:
                reason = "No trained policy has done better within the limits so far"
                choice.warnings = [final.start_warning(self._config.starts_trained, reason)]
        if record.get("final") != asdict(choice):
            self._folder.note(final=asdict(choice))

    def _conclude(self) -> None:
        """Choose the policy that the run delivers, and say what is wrong with it."""
        config = self._config
        choice = final.Final(**self._folder.record()["final"])
        env = self._eval_env
        has_goals = bool(config.limits or config.baseline)
        try:
            if env and (has_goals or choice.step is not None):
                choice = conclude(config, self._folder, self._evaluations, self._scorer, env)
                choice.warnings += [] if self._learning.updates else [health.UNTRAINED]
            if env and self._learning.updates and self.step == config.steps and not config.baseline:
                step = self.step if choice.step is None else choice.step
                for row in (row for row in self._evaluations if row["step"] == step):
                    random = self._scorer.row(self._scorer.random(env), self._evaluations)
                    if not random.get(EXCESS):  # a return that breaks a limit is no rival
                        choice.warnings += health.no_better_than_random(row, random, self._metric, env.spec)
        except EnvError as error:  # the run itself is whole
            if has_goals and not choice.episodes:
                choice.met = not config.limits
                choice.warnings.append(f"The final policy could not be checked on fresh episodes. {error}")
        if config.held_out and choice.step is None:
            choice.held_out = self._scorer.held_out()
        self._folder.note(final=asdict(choice))
        self._warn(choice.warnings)

    def _loop(self, view: ProgressView) -> None:
        config = self._config
        runner = self._runner
        progress = RunProgress(self.step, config.steps, self._metric, config.limits)
        deadline = self._deadline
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
            owed = self._learning.owed(self.step) if self.step == last_step else 0
            seconds_left = deadline.seconds_left() if deadline else None
            view.show([progress.bar(self.step, row, owed, seconds_left)], is_news="eval_return_mean" in row)
            last_step = self.step
            if self._at_end:
                return
            self._stop.check()
            for callback in self._callbacks:
                if isinstance(callback, Watcher):
                    callback.between_rounds()
            if deadline:
                self._is_paused = deadline.pauses(self.step, config.round_steps, self._learning.updates)
            if self._is_paused:
                self._ending = True
                continue
            if self._steering:
                self._steering.advance(self.step)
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
        step = self._runner.step
        last = self._last[what]
        # An early stop adds no training row, which would come after the evaluation that caused it.
        closing = step == self._config.steps if what == "log" else self._at_end
        return step > last and (closing or step == 0 or bool(every and step // every > last // every))

    def _announce(self, row: dict[str, float]) -> dict[str, float]:
        self._warn(self._values.add(row))
        reported = [key.removeprefix("eval_").removeprefix("info_") for key in row]
        if (caution := unlimited_cost(reported, self._config.limits)) and not self._has_cautioned:
            self._has_cautioned = True
            log.warning(" ".join(caution))
        # An untrained policy's evaluation is too early to stop at.
        if ask_to_stop(self._callbacks, row) and self.step > 0:
            self._ending = True
            if self._deadline:  # a stop at a pause ends the run for good
                self._is_paused = self._deadline.is_over = False
        return row

    def _row(self) -> dict[str, float]:
        seconds = round(time.monotonic() - self._zero, 3)
        failures = {"env_failures": self._failures.count} if self._failures.allowed else {}
        return {"step": self._runner.step, "updates": self._learning.updates, "seconds": seconds, **failures}

    def _log(self) -> dict[str, float]:
        config = self._config
        step = self._runner.step
        row = self._row()
        row |= {
            **self._runner.metrics(),
            **self._learning.tally.take(),
            **(self._steering.metrics() if self._steering else {}),
            "lr": self._learning.rate(step),
        }
        seconds_since = max(row["seconds"] - self._logged_seconds, 1e-3)
        row["steps_per_second"] = round((step - self._last["log"]) / seconds_since, 1)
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
        self._last["log"] = step
        self._logged_seconds = row["seconds"]
        return row

    def _evaluate(self, env: TeamEnv) -> dict[str, float]:
        scores = self._scorer.row(self._scorer.greedy(env, self._scorer.seeds), self._evaluations)
        if self._other_sides:
            scores |= self._other_sides.scores(scores, self._stop.check)
        row = self._row() | scores | self._scorer.against_baseline(scores)
        for task, result in (
            self._task_curves.play(self._scorer.seeds, self._stop.check) if self._task_curves else ()
        ):
            row |= {
                f"{TASK}{task}/{key}": x for key, x in self._scorer.row(result, self._evaluations).items()
            }
        row[CPU_SECONDS] = round(time.process_time() - self._cpu_zero, 1)
        self._metrics.write(row)
        self._evaluations.append(row)
        if final.ranked(self._evaluations, self._metric)[:1] == [row]:
            self._checkpoints.write_best(self._weights())
            self._folder.note(best_step=self.step)
        if not self.step and self._config.limits and self._config.starts_from_baseline:
            self._folder.keep_checkpoint(0)  # the policy to fall back on, if no later one meets the limits
        self._note_interim_final()
        self._last["eval"] = self._runner.step
        return row

    def _note_masks(self) -> None:
        """Record masks that first showed in training, so that a served policy asks for them too."""
        spec = self._folder.spec()
        if self._learning.masks.keys() - spec.masks.keys():
            self._folder.note(env_spec=replace(spec, masks=self._learning.masks | spec.masks).to_json())

    def checkpoint(self) -> None:
        if not all(np.isfinite(array).all() for array in self._weights().values()):
            raise NotFinite(
                "The weights are no longer finite. Lower `lr`, or scale with `obs.*` and `reward.*`."
            )
        self._last["checkpoint"] = self._runner.step
        self._saved_at = time.monotonic()
        state = {
            "runner": self._runner.state(),
            "files": self._learning.buffer.files(),
            "metrics_position": self._metrics.position(),
            "best": final.ranked(self._evaluations, self._metric)[:1],  # in case its row is lost
            "last": self._last,
            "env_failures": self._failures.count,
            "limits": self._steering and self._steering.state(),
            "ending": self._ending and self.step < self._config.steps,
            "seconds": time.monotonic() - self._zero,
            "cpu_seconds": time.process_time() - self._cpu_zero,
            "logged_seconds": self._logged_seconds,
        }
        self._note_masks()
        if self._other_sides:
            self._other_sides.note(self._folder)
        self._folder.note(observation_ranges=self._learning.ranges.ranges())
        self._checkpoints.write(self._runner.step, state)
        if self._config.keep_checkpoints != "all":
            kept = self._folder.record().get("kept_steps", [])
            self._checkpoints.prune(self._config.keep_checkpoints, kept)
        self._release_replay()
        self._note_interim_final()

    def _release_replay(self) -> None:
        self._learning.buffer.release(self._checkpoints.needed_files(self._config.resumable_checkpoints))

    def _weights(self) -> Arrays:
        return weights.read(self._learning.weights)

    def _finish(self, status: str) -> None:
        self._draw()
        self._folder.set_status(status)

    def _draw(self) -> None:
        draw_curve(read_rows(self._folder.metrics_file), self._config, self._folder.curve)
