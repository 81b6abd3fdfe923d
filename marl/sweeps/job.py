"""A sweep's jobs: checking settings against their envs, and training a run.

Each tells whether it leaves its process fit for another job.
"""

from __future__ import annotations

import ast
import sys
from contextlib import suppress
from typing import Any

from marl.algorithms import parse_config
from marl.api import runs as api
from marl.config.checks.ignored import ignored_keys, is_a_runs_own
from marl.config.common import Config
from marl.config.objects import PART_KEYS, is_private
from marl.config.yaml_file import Document
from marl.errors import EnvError, InputError
from marl.runners.system import build_updater
from marl.runtime import onednn_allowed, start_tensorflow
from marl.store.code import code_names, read_code
from marl.store.folder import RunFolder
from marl.sweeps.pruning import pruner
from marl.training import auto, planning
from marl.training.callbacks import Callback
from marl.training.metric_check import check_metric
from marl.training.warm_start import initial_weights
from marl_envs import TeamSpec
from marl_envs.loading.imports import imported_by

DONE = ("finished", "stopped")
_SECONDS_FOR_LOCK = 20
# Libraries in which a run leaves nothing that changes the next one's numbers.
_STATELESS = {"marl", "marl_envs", "numpy", "scipy", "gymnasium", "pettingzoo", "tensorflow", "keras"}
_STATELESS |= sys.stdlib_module_names - {"ctypes"}


def runtime_of(settings: dict[str, Any], out: str | None = None) -> tuple[Any, ...]:
    """Return the settings that TensorFlow fixes per process. A run that has begun in `out` keeps its own."""
    config = parse_config(Document(settings))
    if out:
        with suppress(InputError):  # it has not begun, or its job will say what is wrong
            config = RunFolder(out).config()
    own_method = (config.algo if ":" in config.algo else None, config.learner)  # it may have other defaults
    return config.threads, config.onednn, config.device, config.kernels, own_method


def check(out: str, candidates: list[tuple[str, dict[str, Any]]], is_whole: bool) -> bool:
    """Refuse what `train` would. Networks are built only to try a user's parts and their arguments.

    Args:
        candidates: The label and the settings of each point.
        is_whole: Whether these are all of the sweep's points. A key must then have an effect in some.
    """
    tried: set[tuple[str, str]] = set()
    ignored = []
    is_clean = True
    for label, settings in candidates:
        try:
            config, spec = _check_point(settings, RunFolder(out), tried)
        except (InputError, EnvError) as error:
            raise InputError(f"With {label}: {error}" if label else str(error)) from None
        ignored.append(ignored_keys(settings, config.model_dump(), spec))
        is_whole = is_whole and not is_a_runs_own(settings, config.model_dump())
        is_clean = is_clean and _leaves_no_state(config)
    for key, reason in ignored[0].items():
        if is_whole and all(key in keys for keys in ignored):
            raise InputError(f"{key} would be ignored in every run, since {reason}. Remove it.")
    return is_clean


def _check_point(
    settings: dict[str, Any], folder: RunFolder, tried: set[tuple[str, str]]
) -> tuple[Config, TeamSpec]:
    settings = auto.chosen(Document(settings, is_shared=True))[0].values
    with onednn_allowed(parse_config(Document(settings)).onednn):
        config, spec = planning.plan(parse_config(Document(settings), imports=True))
        check_metric(config)
        planning.check_room(config, spec, folder)
        if (parts := _own_parts(config)) and (parts, repr(spec)) not in tried:
            tried.add((parts, repr(spec)))
            start_tensorflow(config.threads, device=config.device)
            _build(config, spec)
        if config.init_from:
            initial_weights(config.init_from)
    return config, spec


def _leaves_no_state(config: Config) -> bool:
    """Tell whether a run leaves global state only in modules that the worker imports anew for each job."""
    if config.isolate_envs or config.runner == "ray" or config.wandb_project:
        return False
    code = read_code(config)
    if any(key not in code or is_private(name) for key, name in code_names(config).items()):
        return False  # it is installed, or came from a script
    files = [item for files in code.values() for item in files.items()]
    known = _STATELESS | {path.partition("/")[0].removesuffix(".py") for path, _ in files}
    try:
        imported = {name for _, file in files for name in imported_by(ast.parse(file.content))}
    except SyntaxError:  # in a file that the run did not need after all
        return False
    registers = any(b"register" in file.content for _, file in files)  # as with Gymnasium or Keras
    return not registers and all(name.partition(".")[0] in known for name in imported)


def _build(config: Config, spec: TeamSpec) -> None:
    """Build the updater, which calls the critic and the learner for the first time."""
    build_updater(config.replaced(eager=True), spec)


def _own_parts(config: Config) -> str:
    """Describe the user's plug-ins and any plug-in's arguments. Return "" if all are built-in defaults."""
    named = {key: value for key, value in config if key.removesuffix("_args") in ("algo", *PART_KEYS)}
    is_usual = config.network == "default" and not any(named[key] for key in named if key.endswith("_args"))
    return "" if is_usual and not config.own_code else repr(named)


def train(
    out: str, settings: dict[str, Any], rivals: list[list[tuple[int, float]]], watch: Callback | None = None
) -> bool:
    """Start or resume a run. It is pruned if it falls behind the curves in `rivals`."""
    run = RunFolder(out)
    if run.path.is_dir():
        with run.locked(_SECONDS_FOR_LOCK):
            pass  # the job of a sweep that was just killed may need a moment to notice
    callbacks = [pruner(run, [dict(curve) for curve in rivals])] if rivals else []
    callbacks += [watch] if watch else []
    if not run.exists():
        api.start(Document(settings, is_shared=True), out, True, callbacks)
    elif run.status not in DONE:
        api.resume(out, callbacks=callbacks)
    return _leaves_no_state(run.config())
