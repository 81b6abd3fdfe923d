"""Build env settings from a run's config."""

from __future__ import annotations

import functools
import logging
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from marl.agents.controller import Controller
from marl.config.base import validate
from marl.config.keys import TaskSettings
from marl.config.objects import class_name, given, own_wrapper_args
from marl.config.pools import RANDOM
from marl.config.same_name import is_same
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.evaluation.fit import fitted_to
from marl.evaluation.naming import split_step
from marl.evaluation.trained import Trained
from marl.runners.seats import Pool
from marl.store.code import run_code
from marl_envs.check.copies import DISTURBED, UNREPEATABLE, try_copies
from marl_envs.codec.resize import with_habits_of
from marl_envs.config import EnvConfig
from marl_envs.loading.names import canonical_name
from marl_envs.team import open_env

log = logging.getLogger("marl")

Task = TypeVar("Task", bound=TaskSettings)


def task_settings(base: dict[str, Any], settings: dict[str, Any]) -> TaskSettings:
    """Merge `settings`, whose keys may be dotted, over `base`, and validate the result."""
    for key in settings:
        if key.startswith(("eval_env", "eval_tasks", "eval_wrappers", "eval_partners", "eval_opponents")):
            raise InputError(f"{key} would be ignored here. Use {key.removeprefix('eval_')} instead.")
    if "teams" in settings:
        raise InputError("teams would be ignored here. Pick the side to play with `team`.")
    return validate(TaskSettings, override(Document(base), settings).values, {}, "an env")


def evaluation_task(config: TaskSettings, settings: dict[str, Any]) -> TaskSettings:
    """Give the policy's evaluation env, or the one in `settings`. Another env starts without arguments."""
    config = config.for_evaluation()
    base = config.model_dump(
        include={key for key in TaskSettings.model_fields if not key.startswith("eval_")}
    )
    base["wrappers"] = getattr(config, _wrappers_key(config, evaluation=True))
    base["wrapper_args"] = own_wrapper_args(base)
    own = config.eval_env or config.env or ""
    wanted = canonical_name(str(settings.get("env") or own))
    base["env"] = config.env or own or None
    if wanted == own or (wanted != config.env and is_same(own, wanted)):
        base["env"] = own or None
        base["env_args"] = config.env_args if config.eval_env_args is None else config.eval_env_args
    task = task_settings(base, settings)
    keeps_seats = task.opponents == RANDOM != config.opponents  # which only a list of opponents does
    return task.replaced(opponents=[RANDOM]) if keeps_seats and wanted == own and not task.team else task


def env_code(
    source: str | Path, config: TaskSettings, settings: dict[str, Any]
) -> AbstractContextManager[None]:
    """Import the run's own copies of the env, its wrappers and the pools' rules, unless in `settings`."""
    keys = [] if "env" in settings else ["eval_env" if config.eval_env else "env"]
    keys += [] if "wrappers" in settings else [_wrappers_key(config, evaluation=True)]
    keys += ["baseline"] if config.from_baseline == "correction" and "baseline" not in settings else []
    for role in sorted({"partners", "opponents"} - settings.keys()):
        keys.append(f"eval_{role}" if getattr(config, f"eval_{role}") else role)
    return run_code(split_step(source)[0], config, keys)


def for_env_args(
    trained: Trained, source: str | Path, env_args: dict[str, Any] | None, env: str | None = None
) -> Trained:
    """Fit the policy from `source` to `env`, or else to its own, with these changes to its arguments."""
    config = trained.config
    if not (env or config.env):
        raise InputError(f"{source} does not name its env. Give `env` too, with all of its `env_args`.")
    settings = {f"env_args.{key}": value for key, value in (env_args or {}).items()}
    task = evaluation_task(config, settings | {"env": env or config.env, "team": config.team})
    with (
        run_code(split_step(source)[0], config, [*([] if env else ["env"]), _wrappers_key(config, True)]),
        open_env(replace(env_config(task), trained_team=trained.spec), 1) as opened,
    ):
        fitted = fitted_to(trained, opened.spec, task.env or "")
        if opened.spec.tasks:  # the policy finds each episode's task by itself
            return fitted if fitted.spec.tasks else replace(fitted, spec=opened.spec)
        return replace(fitted, spec=with_habits_of(opened.spec, fitted.spec))


def env_config(task: TaskSettings, evaluation: bool = False) -> EnvConfig:
    name = (evaluation and task.eval_env) or task.env
    if not name:
        raise InputError("No env is given. Pass --env, or set `env`. `marl-run list envs` shows some.")
    task = task.for_evaluation() if evaluation else task
    has_opponents = task.opponents != RANDOM or bool(task.teams)
    return EnvConfig(
        env=given(name, "env"),
        args=task.eval_env_args if evaluation and task.eval_env_args is not None else task.env_args,
        team_reward=task.team_reward,
        max_episode_steps=task.max_episode_steps,
        team=None if task.learning_team is None else tuple(task.learning_team),
        partners=bool(task.partners),
        opponents=has_opponents,
        others=Pool() if task.partners or has_opponents else None,
        resize=task.resize,
        greyscale=task.greyscale,
        neighbours=task.neighbours,
        record_info=() if evaluation else tuple(task.record_info),
        limits=task.limits,
        rule=functools.partial(Controller, rule_of(task)) if task.from_baseline == "correction" else None,
        frame_stack=task.frame_stack,
        timeout=task.env_timeout,
        images=tuple(task.images or ()),
        isolate=bool(task.isolate_envs),
        wrappers=_wrappers(task, evaluation),
        tasks=tuple(task.tasks),
    )


def _wrappers(task: TaskSettings, evaluation: bool) -> tuple[tuple[Any, dict[str, Any]], ...]:
    """Pair each wrapper with its arguments, and refuse arguments that belong to none."""
    classes = dict.fromkeys(map(class_name, (*task.wrappers, *(task.eval_wrappers or ()))))
    for name, args in task.wrapper_args.items():
        if name not in classes or not isinstance(args, dict):
            raise InputError(
                f"wrapper_args.{name} would be ignored. Write wrapper_args.CLASS.NAME, where CLASS is one of "
                f"`wrappers`: {', '.join(classes) or 'there are none'}."
            )
    names = getattr(task, _wrappers_key(task, evaluation))
    return tuple((given(name, "wrapper"), task.wrapper_args.get(class_name(name), {})) for name in names)


def _wrappers_key(task: TaskSettings, evaluation: bool) -> str:
    return "eval_wrappers" if evaluation and task.eval_wrappers is not None else "wrappers"


def rule_of(task: TaskSettings) -> Any:
    """Give the rule that a policy corrects: its name, or the object that a program passed."""
    if not task.baseline:
        raise InputError("This policy corrects a rule, and needs it. Give --set baseline=file.py:rule.")
    return given(task.baseline, "rule")


def with_copies_apart(task: Task, evaluation: bool = False) -> Task:
    """Switch `isolate_envs` on, unless a trial shows that two copies of the env are independent.

    With `evaluation` it is the evaluation env that is tried. A task that sets the key is left as it is.
    """
    if task.isolate_envs is not None:
        return task
    verdict = try_copies(env_config(task, evaluation))
    if verdict == "disturbed":
        cause = DISTURBED
    elif verdict == "unrepeatable":
        cause = f"{UNREPEATABLE} Results will vary from run to run, and copies may disturb each other unseen."
    else:
        return task
    log.warning(f"{cause} So `isolate_envs` is switched on, and each copy gets a process.")
    return task.replaced(isolate_envs=True)
