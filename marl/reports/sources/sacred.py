"""Read the folder that Sacred writes for a run of PyMARL or EPyMARL."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from marl.config.metric import RETURN
from marl.reports.records import EPYMARL, PYMARL, Record, as_series
from marl.reports.reductions import LAST
from marl.reports.settings import Settings, dotted, with_sacred_task

_NAMES = {
    "test_return_mean": RETURN,
    "test_total_return_mean": RETURN,  # with `common_reward: False`
    "test_ep_length_mean": "length",
    "ep_length_mean": "length_mean",
}
# The starts of the keys that change no result.
_NO_EFFECT = (
    *("seed", "name", "label", "repeat_id", "hypergroup", "local_results_path"),
    *("test_interval", "test_nepisode", "log_interval", "runner_log_interval", "learner_log_interval"),
    *("use_cuda", "buffer_cpu_only", "use_tensorboard", "use_wandb", "wandb_", "save_", "render"),
    *("env_args.seed", "env_args.debug", "env_args.replay_dir", "env_args.replay_prefix"),
)

Curves = dict[str, np.ndarray]  # by their key in the logs


def read_run(folder: Path) -> Record:
    """Read the run in `folder`, and give its metrics our names."""
    run = json.loads((folder / "run.json").read_bytes())
    config = json.loads((folder / "config.json").read_bytes())
    timed = _read_metrics(folder / "metrics.json", datetime.fromisoformat(run["start_time"]))
    curves = timed or _read_info(folder / "info.json")
    origin = PYMARL if curves and not timed else EPYMARL
    # A run that has had its last test is whole, even if it was killed on its way out.
    tests = [table[-1, 0] for key, table in curves.items() if key.startswith("test_")]
    had_last_test = any(step + config["test_interval"] > config["t_max"] for step in tests)
    status = "finished" if run["status"] == "COMPLETED" or had_last_test else run["status"].lower()
    label = config.get("label", "default_label")
    return Record(
        _settings(config),
        _team_reward(config),
        config["seed"],
        status,
        {_our_name(key, curves): table for key, table in curves.items()},
        episodes=config["test_nepisode"],
        label=f"{config['name']} ({origin})" if label == "default_label" else str(label),
        origin=origin,
        reductions={_our_name(key, curves): LAST for key in curves if _is_from_info(key, curves)},
    )


def _read_log(path: Path) -> dict[str, Any]:
    """Read a file that Sacred may have left empty, or not written at all."""
    text = path.read_bytes().strip() if path.exists() else b""
    return json.loads(text) if text else {}


def _read_metrics(path: Path, start: datetime) -> Curves:
    """Read `metrics.json`, in which EPyMARL gives each value its step and time."""
    curves = {}
    for key, log in _read_log(path).items():
        seconds = [(datetime.fromisoformat(time) - start).total_seconds() for time in log["timestamps"]]
        if seconds:
            curves[key] = _curve(log["steps"], seconds, log["values"])
    return curves


def _read_info(path: Path) -> Curves:
    """Read `info.json`, in which PyMARL has the values under `x` and their steps under `x_T`."""
    logged = _read_log(path)
    curves = {}
    for key, values in logged.items():
        if steps := logged.get(f"{key}_T"):
            count = min(len(steps), len(values))  # Sacred may save between PyMARL's writing of the two
            curves[key] = _curve(steps[:count], [math.nan] * count, values[:count])
    return curves


def _curve(steps: list[int], seconds: list[float], values: list[Any]) -> np.ndarray:
    """Join the three as `[points, 3]`. Sacred wraps a NumPy number in a dict, and a tensor has no value."""
    numbers = [value.get("value") if isinstance(value, dict) else value for value in values]
    return as_series(list(zip(steps, seconds, numbers, strict=True)))


def _is_from_info(key: str, keys: Collection[str]) -> bool:
    """Tell whether `key` is the mean of a number that the env gave at the last step of each episode."""
    is_tested = key.startswith("test_") or f"test_{key}" in keys
    return is_tested and key.endswith("_mean") and key not in _NAMES and "return" not in key


def _our_name(key: str, keys: Collection[str]) -> str:
    """Translate a key. `test_x_mean` is the mean of `x` in an evaluation, and `x_mean` that in training."""
    if key in _NAMES:
        return _NAMES[key]
    if key.startswith("test_"):
        name = key.removeprefix("test_")
        return name.removesuffix("_mean") if name.endswith("_mean") else f"eval_{name}"
    if f"test_{key}" in keys and "return" not in key:
        return f"info_{key.removesuffix('_mean')}"
    return key


def _settings(config: dict[str, Any]) -> Settings:
    settings = {key: value for key, value in dotted(config) if not key.startswith(_NO_EFFECT)}
    settings["steps"] = int(settings.pop("t_max"))
    settings["algo"] = config["name"]
    return with_sacred_task(settings)


def _team_reward(config: dict[str, Any]) -> str:
    if "key" not in config["env_args"]:
        return ""  # StarCraft pays the team as one
    return config.get("reward_scalarisation", "sum") if config.get("common_reward", True) else "sum"
