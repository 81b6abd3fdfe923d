"""Keep a stored config meaning what it meant when it was written.

A run's `config.yaml` lists every key that its release had, so a changed default cannot reach it. A key that
was added later can, and `RELEASED` holds that off.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from marl.config import yaml_file
from marl.config.sources import flattened, override
from marl.config.yaml_file import Document

# Each dotted key that came after format 1 and whose default changes behaviour, with the value that gives the
# earlier behaviour. In place of a value there may be a function of the stored settings.
RELEASED: dict[str, Any] = {
    "onednn": True,
    "critic_head_start": 0,
}

# What a config.yaml lists for every algorithm since format 1, and what no one would type in full.
_FORMAT_1_KEYS = {
    *("algo", "seed", "steps", "num_envs", "rollout_steps", "workers", "log_every", "eval_every"),
    *("eval_episodes", "checkpoint_every", "checkpoint_seconds", "keep_checkpoints", "init_from"),
    *("histograms", "wandb_project", "kernels", "batch_splits", "threads", "env", "env_args", "eval_env"),
    *("eval_env_args", "team_reward", "max_episode_steps", "team", "opponents", "resize", "greyscale"),
    *("frame_stack", "hidden_size", "activation", "layer_norm", "lr", "lr_schedule", "optimizer"),
    *("grad_clip", "grad_clip_by", "l1", "l2"),
}
# Every later config.yaml lists these too. There are several, since a user may add one to an older file.
_LATER_KEYS = {"label", "metric", "device"}


def is_complete(values: Mapping[str, Any]) -> bool:
    """Whether these settings are all of a run's, as its `config.yaml` has them, and not a user's few."""
    return values.keys() >= _FORMAT_1_KEYS


def predates(values: Mapping[str, Any], keys: Collection[str]) -> bool:
    """Whether the first release stored these settings. `keys` are those that their algorithm has today."""
    return not values.keys() >= _LATER_KEYS.intersection(keys)


def upgraded(values: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Stored settings, with whatever keeps their behaviour among the `keys` that their algorithm has."""
    values = {key: value for key, value in values.items() if key != "revision"}
    present = flattened(values)
    lacking = {
        key: value(values) if callable(value) else value
        for key, value in RELEASED.items()
        if key in keys and not any(f"{name}.".startswith(f"{key}.") for name in present)
    }
    if values.get("kernels") == "auto" and predates(values, keys):
        lacking["kernels"] = "fused"
    return override(Document(values), lacking).values


def to_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings for a JSON file. Arguments with numbered keys or NaN, which JSON lacks, become YAML text."""
    return {
        key: yaml_file.dump(value) if key.endswith("_args") and not _survives_json(value) else value
        for key, value in values.items()
    }


def from_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that `to_json` was given."""
    texts = {key: value for key, value in values.items() if key.endswith("_args") and isinstance(value, str)}
    return dict(values) | {key: yaml_file.read_value(text, key, key) for key, text in texts.items()}


def _survives_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except ValueError:
        return False
