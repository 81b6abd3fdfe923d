"""Build env settings from a run's config."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from marl.agents.controller import Controller, is_controller
from marl.config.base import validate
from marl.config.keys import TaskSettings
from marl.config.objects import given
from marl.config.same_name import is_same
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.evaluation.fit import fitted_to
from marl.evaluation.naming import split_step
from marl.evaluation.policy import Policy
from marl.evaluation.trained import Trained, load_trained
from marl.store.code import run_code
from marl_envs.check.copies import DISTURBED, UNREPEATABLE, try_copies
from marl_envs.codec.resize import with_habits_of
from marl_envs.config import EnvConfig, Opponent
from marl_envs.loading.names import canonical_name
from marl_envs.team import open_env

log = logging.getLogger("marl")

Task = TypeVar("Task", bound=TaskSettings)


def task_settings(base: dict[str, Any], settings: dict[str, Any]) -> TaskSettings:
    """Merge `settings`, whose keys may be dotted, over `base`, and validate the result."""
    for key in settings:
        if key.startswith("eval_env"):
            raise InputError(f"{key} would be ignored here. Use {key.removeprefix('eval_')} instead.")
    return validate(TaskSettings, override(Document(base), settings).values, {}, "an env")


def evaluation_task(config: TaskSettings, settings: dict[str, Any]) -> TaskSettings:
    """Give the policy's evaluation env, or the one in `settings`. Another env starts without arguments."""
    base = config.model_dump(include=set(TaskSettings.model_fields) - {"eval_env", "eval_env_args"})
    own = config.eval_env or config.env or ""
    wanted = canonical_name(str(settings.get("env") or own))
    base["env"] = config.env or own or None
    if wanted == own or (wanted != config.env and is_same(own, wanted)):
        base["env"] = own or None
        base["env_args"] = config.env_args if config.eval_env_args is None else config.eval_env_args
    return task_settings(base, settings)


def env_code(
    source: str | Path, config: TaskSettings, settings: dict[str, Any]
) -> AbstractContextManager[None]:
    """Import the run's own copies of the evaluation env and the opponents, unless `settings` name those."""
    keys = [] if "env" in settings else ["eval_env" if config.eval_env else "env"]
    keys += [] if "opponents" in settings else ["opponents"]
    return run_code(split_step(source)[0], config, keys)


def for_env_args(
    trained: Trained, source: str | Path, env_args: dict[str, Any] | None, env: str | None = None
) -> Trained:
    """Fit the policy from `source` to `env`, or else to its own, with these changes to its arguments."""
    config = trained.config
    if not (env or config.env):
        raise InputError(f"{source} does not name its env. Give `env` too, with all of its `env_args`.")
    settings = {f"env_args.{key}": value for key, value in (env_args or {}).items()}
    task = evaluation_task(config, settings | {"env": env or config.env})
    with (
        run_code(split_step(source)[0], config, [] if env else ["env"]),
        open_env(env_config(task), 1) as opened,
    ):
        fitted = fitted_to(trained, opened.spec, task.env or "")
        return replace(fitted, spec=with_habits_of(opened.spec, trained.spec))


def env_config(task: TaskSettings, evaluation: bool = False) -> EnvConfig:
    name = (evaluation and task.eval_env) or task.env
    if not name:
        raise InputError("No env is given. Pass --env, or set `env`. `marl-run list envs` shows some.")
    return EnvConfig(
        env=given(name, "env"),
        args=task.eval_env_args if evaluation and task.eval_env_args is not None else task.env_args,
        team_reward=task.team_reward,
        max_episode_steps=task.max_episode_steps,
        team=None if task.team is None else tuple(task.team),
        opponents=None if task.opponents.lower() == "random" else _opponents(task.opponents),
        resize=task.resize,
        greyscale=task.greyscale,
        record_info=() if evaluation else tuple(task.record_info),
        frame_stack=task.frame_stack,
        timeout=task.env_timeout,
        images=tuple(task.images or ()),
        isolate=bool(task.isolate_envs),
    )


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


class _SavedOpponent:
    """A saved policy as the opponents in one env. It gets their reward by its own `team_reward` rule."""

    def __init__(self, trained: Trained) -> None:
        self._policy = Policy(trained)
        self._rule = trained.config.team_reward

    def reset(self) -> None:
        self._policy.reset()

    def act(self, observations: Any, infos: Any, rewards: Mapping[Any, float] | float) -> Any:
        if isinstance(rewards, Mapping):
            own = [reward for agent, reward in rewards.items() if str(agent) in self._policy.agents]
            rewards = sum(own) / (max(len(own), 1) if self._rule == "mean" else 1)
        return self._policy.act(observations, infos, reward=rewards)


def _opponents(source: str) -> Callable[[], Opponent]:
    if is_controller(source):
        return functools.partial(Controller, source)

    @functools.cache
    def trained() -> Trained:
        return load_trained(source)

    return lambda: _SavedOpponent(trained())
