"""Which settings make a task, which tell methods apart, and how they read in a label."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from marl.config.objects import WRAPPER_KEYS, class_name, listed
from marl.config.pools import POOL_KEYS, RANDOM, SELF, scored_with
from marl.config.sources import flattened
from marl.config.tasks import task_names, tasks_with_curves
from marl_envs.config import overlaid

Settings = dict[str, Any]  # by dotted key

_NO_EFFECT = {
    *("seed", "label", "metric", "workers", "log_every", "eval_every", "eval_episodes", "histograms"),
    *("checkpoint_every", "checkpoint_seconds", "keep_checkpoints", "env_timeout", "env_retries"),
    *("ray_address", "ray_files", "wandb_project", "kernels"),
}
CODE = "code."
"""`code.learner` is a hash of the files behind the setting `learner`, and so on."""
CURVES_OF_TASKS = "curves_of_tasks"
"""Until a run is split by task: each task's name, its env's arguments, and whether the user named it."""
TASK_CODE = ("code.eval_env", *(f"code.{key}" for key in POOL_KEYS))
_RULES = {"max_episode_steps": None, "team": None, "opponents": "random"}
# Keys that are left out where they are empty, and what a label then says.
_UNLESS_EMPTY = {"tasks": "none", "wrappers": "none", "eval_wrappers": "default"}
# Each key, and those whose defaults follow it.
_FOLLOWERS = {
    "steps": (
        "num_envs",
        "rollout_steps",
        "steps_per_update",
        "warmup_steps",
        "epsilon.steps",
        "segment_steps",
        "exploration.temperature.steps",
        "exploration.noise.steps",
        "buffer_steps",
        "buffer_gb",
    ),
    "lr": ("actor_lr",),
    "actor": ("epsilon.start", "epsilon.end", "exploration.noise.start", "exploration.noise.end"),
    "num_envs": ("rollout_steps", "segment_steps"),
    "runner": ("actors", "epsilon_spread"),
    "core": ("layers", "batch_splits", "window", "burn_in", "segment_steps"),
    "window": ("burn_in", "segment_steps"),
    "optimizer.name": ("optimizer.momentum", "optimizer.decay", "optimizer.weight_decay"),
    "buffer_episodes": ("buffer_gb",),
}


def from_config(config: Mapping[str, Any]) -> Settings:
    """Keep the settings that can change a result, and spell out the evaluation env and its arguments."""
    values = {key: value for key, value in config.items() if key not in _NO_EFFECT and key != "team_reward"}
    algo = (values.get("algo") or "auto").strip()
    values["algo"] = algo if ":" in algo or algo.endswith(".py") else algo.lower()
    for key in ("dataset", "replay_from"):  # several files are one setting, and their names hold dots
        if isinstance(files := values.get(key), list | dict):
            weights = files if isinstance(files, dict) else {}
            values[key] = " + ".join(f"{weights[path]:g} × {path}" if weights else path for path in files)
    values["eval_env"] = values.get("eval_env") or values.get("env") or values["dataset"]
    if values.get("eval_env_args") is None:
        values["eval_env_args"] = values.get("env_args") or {}
    tasks = values.pop("tasks", None) or []
    named = values.pop("eval_tasks", None) or {}
    if tasks:
        names = task_names(tasks)
        values["tasks"] = "+".join(name for name, task in names.items() for _ in range(tasks.count(task)))
    if tasks or named:
        values[CURVES_OF_TASKS] = [
            [name, overlaid(values["eval_env_args"], task), name in named]
            for name, task in tasks_with_curves(tasks, named).items()
        ]
    for key in WRAPPER_KEYS:  # by their classes; the hash of their code tells namesakes apart
        if (names := values.pop(key, None)) or (names is not None and key == "eval_wrappers"):
            values[key] = "+".join(map(class_name, listed(names))) or "none"
    values = {key: value for key, value in values.items() if key not in (*POOL_KEYS, "teams")} | _seats(
        values
    )
    return dict(sorted(dotted(values)))


def _seats(values: Mapping[str, Any]) -> Settings:
    """Give the pools that a run is scored with and, if they differ, its `training_` pools."""
    seats = {"teams": values["teams"], "team": listed(values["teams"][0])} if values.get("teams") else {}
    for role, usual in (("partners", SELF), ("opponents", RANDOM)):
        trained = listed(values.get(role))
        scored = values.get(f"eval_{role}") or scored_with(trained, instead=usual)
        pools = {role: scored} if scored not in ([], [SELF]) else {}
        pools |= {f"training_{role}": trained} if trained not in ([], pools.get(role)) else {}
        seats |= {
            key: names[0] if len(names) == 1 else {str(i): name for i, name in enumerate(names)}
            for key, names in pools.items()
        }
    return seats


def code_settings(code: Mapping[str, Any], settings: Settings) -> Settings:
    """Turn the hashes of a run's files into one short hash for each setting that names code."""
    texts: dict[str, str] = {}
    for key, files in sorted(code.items()):
        is_scored_env = key == "env" and settings["env"] == settings["eval_env"]
        name = CODE + ("eval_env" if is_scored_env else key.partition(".")[0])  # a list has one hash
        texts[name] = texts.get(name, "") + identity(files)
    return {name: hashlib.sha256(text.encode()).hexdigest()[:7] for name, text in texts.items()}


def edited_code(variants: Sequence[Settings]) -> list[str]:
    """Find the keys of code that has one name among `variants`, but more than one content."""
    versions: dict[tuple[str, str], set[str]] = {}
    for settings in variants:
        for key in settings:
            if key.startswith(CODE):
                name = identity(settings, [key.removeprefix(CODE)])
                versions.setdefault((key, name), set()).add(settings[key])
    return sorted({key for (key, _), hashes in versions.items() if len(hashes) > 1})


def with_sacred_task(settings: Settings) -> Settings:
    """Describe the env of a PyMARL or EPyMARL run in our keys. A Gymnasium env goes by its id, as ours do."""
    task = {f"eval_{key}": value for key, value in settings.items() if key.startswith("env_args.")}
    task["eval_env"] = task.pop("eval_env_args.key", settings["env"])
    if "env_args.key" in settings:
        task["max_episode_steps"] = task.pop("eval_env_args.time_limit", None)
        if task.get("eval_env_args.pretrained_wrapper") is None:
            task.pop("eval_env_args.pretrained_wrapper", None)
    return {key: value for key, value in settings.items() if not key.startswith("eval_env")} | task


def dotted(values: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """Flatten nested settings to dotted keys, with whole numbers as integers."""
    for key, value in flattened(values).items():
        yield key, int(value) if isinstance(value, float) and value.is_integer() else value


def shorten_paths(everyone: Sequence[Settings]) -> None:
    """Cut each absolute path, in place, to the shortest end that tells it from the others."""
    texts = {value for settings in everyone for value in settings.values() if isinstance(value, str)}
    ends = {}
    for text in texts:
        for path in (PurePosixPath(text), PureWindowsPath(text)):
            if path.is_absolute() and path.name:
                ends[text] = ["/".join(path.parts[-n:]) for n in range(1, len(path.parts))]
    short = {}
    for text, own in ends.items():
        free = [end for end in own if sum(end in other for other in ends.values()) == 1] or own[-1:]
        short[text] = next((end for end in free if end in texts), free[0])  # as a curves file has it
    for settings in everyone:
        settings.update({k: short[v] for k, v in settings.items() if isinstance(v, str) and v in short})


def task_of(settings: Settings) -> Settings:
    """Pick out the env that a run was scored on, with its arguments and rules."""
    rules = {key: settings[key] for key, usual in _RULES.items() if settings.get(key, usual) != usual}
    return {
        key: value
        for key, value in settings.items()
        if key.startswith(("eval_env", "partners", "opponents."))
    } | rules


def identity(settings: Settings, keys: Iterable[str] | None = None) -> str:
    """Write a text that is equal for equal settings, or for equal values of `keys`."""
    return json.dumps(settings if keys is None else [settings.get(key) for key in keys], sort_keys=True)


def differing(variants: Sequence[Settings]) -> list[str]:
    """List the keys with more than one value. A key that a run did not record is no difference."""

    def values(key: str) -> set[str]:
        optional = key.startswith(("limits.", "training_", "teams")) or key in _UNLESS_EMPTY
        optional = optional or "_args." in key or ".parts." in key
        return {identity(variant, [key]) for variant in variants if optional or key in variant}

    return [key for key in sorted({key for variant in variants for key in variant}) if len(values(key)) > 1]


def label_keys(variants: Sequence[Settings], fewest: bool = False) -> list[str]:
    """List the differing keys, less defaults that follow another or, with `fewest`, all that add nothing."""
    keys = differing(variants)
    followers = {follower for key in keys for follower in (*_FOLLOWERS.get(key, ()), CODE + key)}
    chosen: list[str] = []

    def kinds(keys: list[str]) -> int:
        return len({identity(variant, keys) for variant in variants})

    for key in sorted(keys, key=lambda key: (key in followers, key not in _FOLLOWERS)):
        if not (fewest or key in followers) or kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return sorted(chosen)


def describe(settings: Settings, keys: Iterable[str], rounded: bool = False) -> str:
    """Write these keys as `lr=0.001, core=none`. `rounded` cuts long fractions, such as a search draws."""

    def text(key: str) -> str:
        value = settings.get(key, _UNLESS_EMPTY.get(key, "default"))
        if rounded and isinstance(value, float) and len(repr(value)) > 10:
            value = float(f"{value:.3g}")
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        name = key.removeprefix("eval_env_args.").removeprefix("wrapper_args.")
        return " ".join(f"{name}={written}".split())

    return ", ".join(text(key) for key in keys if key in settings or not key.startswith(CODE))
