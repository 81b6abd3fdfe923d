"""Which settings make a task, which tell methods apart, and how they read in a label."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from marl.config.sources import flattened

Settings = dict[str, Any]  # by dotted key

_NO_EFFECT = {
    *("seed", "label", "metric", "workers", "log_every", "eval_every", "eval_episodes", "histograms"),
    *("checkpoint_every", "checkpoint_seconds", "keep_checkpoints", "env_timeout", "env_retries"),
    *("ray_address", "ray_files", "wandb_project"),
}
CODE = "code."
"""`code.learner` is a hash of the files behind the setting `learner`, and so on."""
TASK_CODE = ("code.eval_env", "code.opponents")
_RULES = {"max_episode_steps": None, "team": None, "opponents": "random"}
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
    "num_envs": ("rollout_steps", "segment_steps"),
    "runner": ("actors", "epsilon_spread"),
    "core": ("layers", "batch_splits", "window", "burn_in", "segment_steps"),
    "window": ("burn_in", "segment_steps"),
    "optimizer.name": ("optimizer.momentum", "optimizer.decay"),
    "buffer_episodes": ("buffer_gb",),
}


def from_config(config: Mapping[str, Any]) -> Settings:
    """Keep the settings that can change a result, and spell out the evaluation env and its arguments."""
    values = {key: value for key, value in config.items() if key not in _NO_EFFECT and key != "team_reward"}
    algo = values["algo"].strip()
    values["algo"] = algo if ":" in algo or algo.endswith(".py") else algo.lower()
    values["eval_env"] = values.get("eval_env") or values.get("env") or values["dataset"]
    if values.get("eval_env_args") is None:
        values["eval_env_args"] = values.get("env_args") or {}
    return dict(sorted(dotted(values)))


def code_settings(code: Mapping[str, Any], settings: Settings) -> Settings:
    """Turn the hashes of a run's files into one short hash for each setting that names code."""
    hashes = {}
    for key, files in code.items():
        is_scored_env = key == "env" and settings["env"] == settings["eval_env"]
        name = CODE + ("eval_env" if is_scored_env else key)
        hashes[name] = hashlib.sha256(identity(files).encode()).hexdigest()[:7]
    return hashes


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
    return {key: value for key, value in settings.items() if key.startswith("eval_env")} | rules


def identity(settings: Settings, keys: Iterable[str] | None = None) -> str:
    """Write a text that is equal for equal settings, or for equal values of `keys`."""
    return json.dumps(settings if keys is None else [settings.get(key) for key in keys], sort_keys=True)


def differing(variants: Sequence[Settings]) -> list[str]:
    """List the keys with more than one value. A key that a run did not record is no difference."""

    def values(key: str) -> set[str]:
        optional = "_args." in key or ".parts." in key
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
        value = settings.get(key, "default")
        if rounded and isinstance(value, float) and len(repr(value)) > 10:
            value = float(f"{value:.3g}")
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return " ".join(f"{key.removeprefix('eval_env_args.')}={written}".split())

    return ", ".join(text(key) for key in keys if key in settings or not key.startswith(CODE))
