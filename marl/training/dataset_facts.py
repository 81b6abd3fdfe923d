"""Infer a dataset's time limit and action masks, with the help of its env where there is one."""

from __future__ import annotations

from dataclasses import replace

from marl.config.base import fields_of
from marl.config.common import Config
from marl.data.dataset import DatasetFiles
from marl.errors import InputError
from marl.evaluation.tasks import env_config
from marl_envs import TeamSpec
from marl_envs.check.habits import runs_out_after


def with_time_limit(config: Config, source: DatasetFiles) -> Config:
    """Set `dataset_time_limit` where a file's longest episodes are marked terminated, but ran out of time."""
    length = source.doubtful_length()
    bootstraps = "dataset_time_limit" in fields_of(type(config))
    if length is None or not bootstraps or config.dataset_time_limit is not None:
        return config
    has_env = bool(config.env or config.eval_env)
    runs_out = runs_out_after(length, env_config(config, evaluation=not config.env)) if has_env else None
    if runs_out is None:
        raise InputError(
            f"The longest episodes in {source.path}, of {length:,} steps, are all marked terminated, and "
            f"{'the env states no time limit' if has_env else 'there is no env'} to say what that means.\n"
            f"If they ran out of time: --set dataset_time_limit={length}\n"
            "If the task itself ended: --set dataset_time_limit=0"
        )
    return config.replaced(dataset_time_limit=length) if runs_out else config


def with_masks(spec: TeamSpec, source: DatasetFiles) -> TeamSpec:
    """Add the action masks that the stored episodes hold to those of the env's `spec`."""
    return replace(spec, masks=source.masks(spec) | spec.masks)
