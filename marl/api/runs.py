"""Start a run, go on with one, and use what it left."""

from __future__ import annotations

import logging
import shutil
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from marl.algorithms import is_centralised, parse_config
from marl.api.cloning import cloned_weights
from marl.api.evaluating import evaluate, task_keys, trace
from marl.api.export import export
from marl.api.names import named
from marl.config.checks.ignored import refuse_ignored
from marl.config.common import Config
from marl.config.datasets import paths_of
from marl.config.objects import CODE_KEYS, WRAPPER_KEYS, is_private, listed
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.evaluation.collection import collect
from marl.evaluation.summary import Evaluation
from marl.evaluation.trace import Trace
from marl.files import TEMPORARY
from marl.runners.curriculum import pinned
from marl.runtime import onednn_allowed
from marl.runtime.devices import device_name
from marl.store import code
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl.store.metrics import read_rows
from marl.training import auto, planning
from marl.training.assembly import assembled
from marl.training.callbacks import Callback, checked
from marl.training.continuation import given_keys
from marl.training.final import Final
from marl.training.kept_warnings import WarningKeeper
from marl.training.metric_check import check_metric
from marl.training.warm_start import Start, starting_weights
from marl_envs import TeamSpec
from marl_envs.loading.names import canonical_name
from marl_envs.vector.streams import forgiving_output

log = logging.getLogger("marl")


class Run:
    """A run folder, finished or not."""

    def __init__(self, path: str | Path) -> None:
        self._folder = RunFolder.existing(Path(path).expanduser().absolute())

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._folder.path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def checkpoints(self) -> list[int]:
        """The steps that `checkpoint=` can name, oldest first."""
        return list(self._folder.checkpoint_files())

    @property
    def verdict(self) -> Final:
        """The final policy on fresh episodes: whether it `met` its limits, and how it did `against`."""
        return Final(**self._folder.record().get("final", {}))

    def metrics(self) -> list[dict[str, float]]:
        """Read the rows of `metrics.jsonl`."""
        return read_rows(self._folder.metrics_file)

    def evaluate(self, episodes: int = 100, **options: Any) -> Evaluation:
        """Score the run's policy. The `options` are those of `marl.evaluate`."""
        return evaluate(self.path, episodes=episodes, **options)

    def trace(self, seed: int = 0, **options: Any) -> Trace:
        """Record one episode, step by step. The `options` are those of `marl.trace`."""
        return trace(self.path, seed=seed, **options)

    def export(
        self,
        out: str | Path,
        format: str | None = None,
        *,
        checkpoint: str | int = "final",
        team: str | None = None,
    ) -> Path:
        """Write the policy as "savedmodel" or "onnx", or the weights as "npz". `out` implies the default.

        Of a run with `teams`, it writes the side `team`.
        """
        return export(self.path, out, format, checkpoint, team).path

    def collect(
        self,
        out: str | Path,
        episodes: int,
        *,
        seed: int = 0,
        epsilon: float = 0.0,
        checkpoint: str | int = "final",
        **settings: Any,
    ) -> Evaluation:
        """Store episodes in a new HDF5 file, for the key `dataset`, and give their scores.

        The `settings` are the env's keys, such as `env` and `env_args`, which win over the run's.
        """
        return collect(self.path, out, episodes, seed, epsilon, checkpoint, task_keys(settings))


def start(
    document: Document,
    out: str | Path | None,
    progress: bool,
    callbacks: Iterable[Callback] = (),
    given: Document | None = None,
) -> Run:
    """Train a new run for its `steps`. `given` holds the user's own settings, if `document` adds to them."""
    callbacks = checked(callbacks)
    given = given or document
    with forgiving_output():
        document, recipe = auto.chosen(document)
    if recipe:
        log.info(f"Chose {recipe}, since {recipe.reason}.")
    config = parse_config(document)
    with forgiving_output(), WarningKeeper() as warnings, ExitStack() as stack:
        stack.enter_context(onednn_allowed(config.onednn))
        folder = stack.enter_context(RunFolder.claimed(out, config))
        files = code.read_code(config)
        stack.enter_context(code.current_code(config, files))
        config, spec = planning.plan(parse_config(document, imports=True))
        refuse_ignored(given, config.model_dump(), spec)
        check_metric(config)
        needs = planning.check_room(config, spec, folder)
        initial = starting_weights(config, spec)
        folder.create(config, spec, given_keys(given))
        warnings.keep_in(folder)
        code.keep_code(folder, files)
        stack.enter_context(code.copied_code(folder, config))
        planning.copy_dataset(config, spec, folder)
        initial = initial or _clone(config, spec, folder, progress)
        training = stack.enter_context(assembled(config, spec, folder))
        code.keep_code(folder, code.read_code(config))  # loading it may have put more folders on sys.path
        folder.note(centralised=is_centralised(config))  # for reports, which import no method
        if initial:
            training.start_from(initial)
        if progress:
            task = " and ".join(paths_of(config.dataset)) or config.env
            print(
                f"Training {config.algo} on {task} in {folder.path}, on the {device_name()}. {needs}",
                file=sys.stderr,
            )
        training.run(progress, callbacks)
    return Run(folder.path)


def resume(
    run: str | Path,
    *,
    steps: int | None = None,
    take_edits: bool = False,
    progress: bool = True,
    callbacks: Iterable[Callback] = (),
    **objects: Any,
) -> Run:
    """Go on with a run from its last checkpoint, up to its own total or to a new total of `steps`.

    Args:
        take_edits: Go on with your files as they are now, and not with the run's own copies of them.
        callbacks: As for `train`. A run does not remember them.
        objects: `env`, `mixer`, `network` and the like again, if another program passed them as objects.
    """
    folder = RunFolder.existing(run)
    callbacks = checked(callbacks)
    with forgiving_output(), folder.locked(), WarningKeeper() as warnings, ExitStack() as stack:
        config = folder.config()
        spec = folder.spec()
        stack.enter_context(onednn_allowed(config.onednn))
        old_total = config.steps
        if steps in (None, old_total) and folder.status == "finished":
            _say_finished(folder, old_total)
            return Run(folder.path)
        checkpoints = Checkpoints(folder.checkpoints)
        if folder.status in ("finished", "stopped", "interrupted") and checkpoints.last_step() is None:
            raise InputError(f"The checkpoints of {folder.path} are gone. Restore them from a copy to go on.")
        config = _with_objects(config, objects)
        files = code.read_code(config, code.ALL_KEYS if take_edits else code.uncopied_keys(folder, config))
        stack.enter_context(code.current_code(config, files))
        stack.enter_context(code.run_code(folder.path, config, [] if take_edits else code.ALL_KEYS))
        config = _with_objects(folder.config(imports=True), objects)
        if steps is not None and steps != old_total:
            config = _retargeted(config, steps, folder)
        config = config.with_actors()  # the runner's keys may have been edited
        planning.recheck(config, spec)
        initial = None
        if not checkpoints.newest_first():
            initial = starting_weights(config, spec) or _clone(config, spec, folder, progress)
        planning.check_room(config, spec, folder)
        planning.copy_dataset(config, spec, folder)
        training = stack.enter_context(assembled(config, spec, folder))
        if not training.restore() and initial:
            training.start_from(initial)
        for remains in list(folder.path.rglob(f"*{TEMPORARY}")):  # of a process that was killed
            if remains.is_dir():
                shutil.rmtree(remains)
            else:
                remains.unlink(missing_ok=True)
        warnings.keep_in(folder)
        code.replace_code(folder, files, training.step)
        stack.enter_context(code.copied_code(folder, config))
        if config.steps != old_total:
            _extend(folder, config, old_total)
        if progress:
            print(
                f"Resuming {folder.path} from step {training.step:,}, on the {device_name()}.",
                file=sys.stderr,
            )
        training.run(progress, callbacks)
    return Run(folder.path)


def _clone(config: Config, spec: TeamSpec, folder: RunFolder, progress: bool) -> Start | None:
    """Clone the baseline, if the run starts that way."""
    if config.from_baseline != "clone":
        return None
    if progress:
        print(f"Cloning {config.baseline}.", file=sys.stderr)
    return cloned_weights(config, spec, folder, lambda document, out: start(document, out, progress=False))


def _say_finished(folder: RunFolder, total: int) -> None:
    log.warning(f"{folder.path} has finished its {total:,} steps. To extend it, give a larger --steps.")
    for file in code.edited_files(folder):
        log.warning(f"{file} has been edited since. To train with the edit, start a new run.")


def _extend(folder: RunFolder, config: Config, old_total: int) -> None:
    """Set a run's new total. A finished run keeps its last checkpoint and that of its final policy."""
    if folder.status == "finished":
        delivered = folder.record().get("final", {}).get("step")
        for step in {old_total, old_total if delivered is None else delivered}:
            folder.keep_checkpoint(step)
    folder.set_status("running")
    folder.write_config(config)
    log.warning(f"The learning-rate schedule is stretched from {old_total:,} steps to {config.steps:,}.")


def _with_objects(config: Config, objects: dict[str, Any]) -> Config:
    for key, name in named(objects).items():
        stored = listed(dict(config).get(key)) if key in (*CODE_KEYS, *WRAPPER_KEYS) else []
        names = listed(name)
        if not stored or len(names) != len(stored) or not all(map(_stands_for, names, stored)):
            raise InputError(
                f"A resumed run keeps its settings, so {key} cannot be given. "
                "To change one, train a new run with init_from."
            )
        config = config.replaced(**{key: names if key in WRAPPER_KEYS else name})
    return config


def _stands_for(name: Any, stored: str) -> bool:
    return is_private(stored) or canonical_name(str(name)).rstrip("'") == stored


def _retargeted(config: Config, steps: int, folder: RunFolder) -> Config:
    done = Checkpoints(folder.checkpoints).last_step()
    if not isinstance(steps, int | float) or steps % 1 or steps <= (done or 0):
        raise InputError(
            f"--steps is the new total, and {folder.path} has taken {done or 0:,} steps already. "
            "Give a larger whole number."
        )
    shorter = min(config.steps, int(steps))  # so that a shortened run still reaches its curriculum's end
    return config.replaced(
        steps=int(steps),
        lr_schedule=config.lr_schedule.stretched(steps / config.steps),
        env_schedule={name: pinned(schedule, shorter) for name, schedule in config.env_schedule.items()},
    )
