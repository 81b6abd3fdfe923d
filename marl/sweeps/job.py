"""A sweep's jobs, each in a process of its own: checking settings against their envs, and training a run."""

from __future__ import annotations

from typing import Any

from marl.algorithms import parse_config
from marl.api import runs as api
from marl.config.common import Config
from marl.config.objects import PART_KEYS
from marl.config.yaml_file import Document
from marl.errors import EnvError, InputError
from marl.runners.system import build_updater
from marl.runtime import start_tensorflow
from marl.store.folder import RunFolder
from marl.sweeps.pruning import pruner
from marl.training import planning
from marl.training.callbacks import Callback
from marl.training.metric_check import check_metric
from marl.training.warm_start import initial_weights
from marl_envs import TeamSpec

DONE = ("finished", "stopped")
_SECONDS_FOR_LOCK = 20


def check(out: str, candidates: list[tuple[str, dict[str, Any]]]) -> None:
    """Refuse what `train` would. Networks are built only to try a user's parts and their arguments."""
    tried = set()
    for label, settings in candidates:
        try:
            config = parse_config(Document(settings), imports=True)
            config, spec = planning.plan(config)
            check_metric(config)
            planning.check_room(config, spec, RunFolder(out))
            if (parts := _own_parts(config)) and (parts, repr(spec)) not in tried:
                tried.add((parts, repr(spec)))
                start_tensorflow()
                _build(config, spec)
            if config.init_from:
                initial_weights(config.init_from)
        except (InputError, EnvError) as error:
            raise InputError(f"With {label}: {error}" if label else str(error)) from None


def _build(config: Config, spec: TeamSpec) -> None:
    """A critic and a learner are first called when their updater is made."""
    build_updater(config.replaced(eager=True), spec)


def _own_parts(config: Config) -> str:
    """The user's layers and the arguments of any, or nothing if all are built in and at their defaults."""
    named = {key: value for key, value in config if key.removesuffix("_args") in ("algo", *PART_KEYS)}
    is_usual = config.network == "default" and not any(named[key] for key in named if key.endswith("_args"))
    return "" if is_usual and not config.own_code else repr(named)


def train(
    out: str, settings: dict[str, Any], rivals: list[list[tuple[int, float]]], watch: Callback | None = None
) -> None:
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
