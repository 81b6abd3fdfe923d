"""Read the folder that Sacred writes for one of EPyMARL's runs."""

from __future__ import annotations

import json
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from marl.config.metric import RETURN
from marl.reports.records import Record, as_series
from marl.reports.settings import Settings, dotted

ORIGIN = "EPyMARL"
_NAMES = {
    "test_return_mean": RETURN,
    "test_total_return_mean": RETURN,  # with `common_reward: False`
    "test_ep_length_mean": "length",
    "ep_length_mean": "length_mean",
}
# The starts of the keys that change no result.
_NO_EFFECT = (
    *("seed", "env_args.seed", "name", "label", "repeat_id", "hypergroup", "local_results_path"),
    *("test_interval", "test_nepisode", "log_interval", "runner_log_interval", "learner_log_interval"),
    *("use_cuda", "buffer_cpu_only", "use_tensorboard", "use_wandb", "wandb_", "save_", "render"),
)
_WRAPPER_ARGUMENTS = ("key", "time_limit", "pretrained_wrapper", "seed")


def read_run(folder: Path) -> Record:
    """The run in `folder`, with its metrics under our names."""
    run, config = (json.loads((folder / name).read_bytes()) for name in ("run.json", "config.json"))
    series = _read_series(folder / "metrics.json", datetime.fromisoformat(run["start_time"]))
    # A run that has had its last test is whole, even if it was killed on its way out.
    had_last_test = RETURN in series and series[RETURN][-1, 0] + config["test_interval"] > config["t_max"]
    status = "finished" if run["status"] == "COMPLETED" or had_last_test else run["status"].lower()
    label = config.get("label", "default_label")
    return Record(
        _settings(config),
        _team_reward(config),
        config["seed"],
        status,
        series,
        episodes=config["test_nepisode"],
        label=f"{config['name']} ({ORIGIN})" if label == "default_label" else str(label),
        origin=ORIGIN,
    )


def _read_series(path: Path, start: datetime) -> dict[str, np.ndarray]:
    logged = json.loads(path.read_bytes()) if path.exists() else {}
    series = {}
    for key, log in logged.items():
        seconds = [(datetime.fromisoformat(time) - start).total_seconds() for time in log["timestamps"]]
        rows = list(zip(log["steps"], seconds, log["values"], strict=True))
        series[_our_name(key, logged)] = as_series(rows)
    return series


def _our_name(key: str, keys: Collection[str]) -> str:
    """`test_x_mean` is the mean of the env's `x` in an evaluation, and `x_mean` its mean in training."""
    if key in _NAMES:
        return _NAMES[key]
    if key.startswith("test_"):
        name = key.removeprefix("test_")
        return name.removesuffix("_mean") if name.endswith("_mean") else f"eval_{name}"
    if f"test_{key}" in keys and "return" not in key:
        return f"info_{key.removesuffix('_mean')}"
    return key


def _settings(config: dict[str, Any]) -> Settings:
    """A Gymnasium env is named by its id, as ours are. Any other is named by its kind and its map."""
    arguments = config["env_args"]
    if "key" in arguments:
        own = {key: value for key, value in arguments.items() if key not in _WRAPPER_ARGUMENTS}
        task = {"eval_env": arguments["key"], "eval_env_args": own}
    else:
        task = {"eval_env": config["env"], "eval_env_args": {"map_name": arguments.get("map_name")}}
    settings = {key: value for key, value in dotted(config) if not key.startswith(_NO_EFFECT)}
    settings["steps"] = int(settings.pop("t_max"))
    return settings | dict(dotted(task)) | {"algo": config["name"]}


def _team_reward(config: dict[str, Any]) -> str:
    if "key" not in config["env_args"]:
        return ""  # StarCraft pays the team as one
    return config.get("reward_scalarisation", "sum") if config.get("common_reward", True) else "sum"
