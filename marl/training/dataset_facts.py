"""Check a dataset against its run, and infer its time limit and masks, with the help of any env."""

from __future__ import annotations

from dataclasses import replace

from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.datasets import paths_of
from marl.data.dataset import DatasetFiles
from marl.errors import InputError
from marl.evaluation.tasks import env_config
from marl.training.own_network import check_dataset_for_actor
from marl_envs import TeamSpec
from marl_envs.check.habits import runs_out_after
from marl_envs.compare import check_alike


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
            f"The longest episodes in {source.name}, of {length:,} steps, are all marked terminated, and "
            f"{'the env states no time limit' if has_env else 'there is no env'} to say what that means.\n"
            f"If they ran out of time: --set dataset_time_limit={length}\n"
            "If the task itself ended: --set dataset_time_limit=0"
        )
    return config.replaced(dataset_time_limit=length) if runs_out else config


def with_masks(spec: TeamSpec, source: DatasetFiles) -> TeamSpec:
    """Add the action masks that the stored episodes hold to those of the env's `spec`."""
    return replace(spec, masks=source.masks(spec) | spec.masks)


def check_fits(source: DatasetFiles, config: Config, spec: TeamSpec) -> None:
    """Refuse episodes whose spaces are not the run's. Their state counts only if something may read it."""
    reads_state = bool(config.mixer or config.own_code) or "critic" in fields_of(type(config))
    if source.spec.state_source == "observations" != spec.state_source and not config.dataset:
        if reads_state:
            raise InputError(
                f"{source.name} lacks the env's state, which {config.algo} may read. Store the episodes with "
                "their states, or use iql."
            )
        spec = replace(spec, state_size=0, state_images=())
    check_alike(source.spec, spec, f"The run that reads {source.name}", with_state=True, owner="dataset")


def with_replayed(config: Config, spec: TeamSpec) -> Config:
    """Check the episodes in `replay_from` against an online run, and settle their time limit."""
    source = DatasetFiles(*paths_of(config.replay_from))
    if source.team_reward in ("sum", "mean") and source.team_reward != config.team_reward:
        raise InputError(
            f"replay_from: the rewards in {source.name} are the agents' {source.team_reward}. "
            f"Set team_reward to {source.team_reward} too."
        )
    source.check_fields(config)
    check_dataset_for_actor(config, source)
    try:
        check_fits(source, config, spec)
    except InputError as error:
        raise InputError(f"replay_from: {error}") from None
    return with_time_limit(config, source)
