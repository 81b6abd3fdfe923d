"""Resolve and check a run's settings before TensorFlow loads."""

from __future__ import annotations

import logging
import shutil
from dataclasses import replace

import numpy as np

from marl import parts
from marl.algorithms import check_fit
from marl.config import yaml_file
from marl.config.base import fields_of
from marl.config.checks.memory import check_memory, env_bytes, network_bytes
from marl.config.common import Config
from marl.config.datasets import paths_of
from marl.config.limits import check_products
from marl.config.sources import flattened
from marl.data.dataset import DatasetFiles
from marl.data.shards import MANIFEST
from marl.data.sources import copies
from marl.errors import EnvError, InputError
from marl.evaluation.tasks import env_config, with_copies_apart
from marl.extras import require
from marl.files import nearest_existing
from marl.runners.curriculum import all_stages, with_arguments
from marl.runners.ray.bundle import check_files
from marl.runners.ray.connection import check_address
from marl.store.folder import RunFolder
from marl.training.dataset_facts import check_fits, with_masks, with_replayed, with_time_limit
from marl.training.goals import with_baselines_length, with_reported, with_start
from marl.training.own_network import check_dataset_for_actor, with_own_core, with_own_exploration
from marl.training.paths import absolute_paths, pool_sources
from marl.training.warm_start import initial_weights, with_source_network
from marl_envs import TeamSpec
from marl_envs.check.bounds import wide_bounds
from marl_envs.check.habits import with_habits
from marl_envs.check.wrappers import changes_rewards, check_wrappers
from marl_envs.compare import check_alike
from marl_envs.team import launches_a_game, open_env

log = logging.getLogger("marl")

_LARGEST_SIDE = 128
_LEAST_FREE_BYTES = 1_000_000
_FEWEST_TO_HOLD_OUT = 20  # episodes
_COSTLY_COPIES = 4  # the most by default, where each copy of the env runs a process


def plan(config: Config) -> tuple[Config, TeamSpec]:
    """Inspect the env or the dataset, and return the resolved config with the team's spec."""
    pool_sources(dict(config))
    config = with_start(with_absolute_paths(with_source_network(config)))
    _check_services(config)
    config = with_reported(config)
    config, spec = _look_at_dataset(config) if config.dataset else _look_at_env(config)
    check_fit(config, spec)
    spec = with_baselines_length(config, spec)
    config = _resolved(with_own_core(with_own_exploration(config), spec), spec)
    config = with_replayed(config, spec) if config.replay_from else config
    _check_given_weights(config, spec)
    _check_schedule(config, spec)
    _check_eval_tasks(config)
    if caution := wide_bounds(spec):
        log.warning(caution)
    if config.eval_wrappers is not None:
        found = probe(config, evaluation=True)
        check_alike(spec, found, "The evaluation env, with eval_wrappers,")
        check_wrappers(env_config(config, evaluation=True))
    if config.eval_env or config.eval_env_args is not None:
        try:
            check_alike(spec, probe(config, evaluation=True), f"eval_env {config.eval_env or config.env}")
        except InputError as error:
            raise InputError(f"{error} To evaluate on `env` itself: --set eval_env=null") from None
    return config, spec


def recheck(config: Config, spec: TeamSpec) -> None:
    """Refuse to resume where the env or the file of a user's part is no longer what the run began with."""
    _check_services(config)
    parts.check_names(config)
    if not config.dataset:
        check_alike(spec, probe(config), config.env or "", with_state=True)
        _check_schedule(config, spec)
    if config.eval_episodes:
        check_alike(spec, probe(config, evaluation=True), config.eval_env or config.env or "")


def with_absolute_paths(config: Config) -> Config:
    """Make paths absolute, so that the run resumes from any folder, and check what the config names."""
    given = dict(config)
    changes = {key: value for key, value in absolute_paths(given).items() if value != given[key]}
    changes |= {k: yaml_file.as_stored(v, k) for k, v in given.items() if k.endswith("_args") and v}
    changes["tasks"] = [yaml_file.as_stored(task, "tasks") for task in config.tasks]
    changes["eval_tasks"] = yaml_file.as_stored(config.eval_tasks, "eval_tasks")
    config = config.replaced(**{key: value for key, value in changes.items() if value})
    parts.check_names(config)
    return config


def probe(config: Config, evaluation: bool = False) -> TeamSpec:
    with open_env(env_config(config, evaluation), 1) as env:
        return env.spec


def copy_dataset(config: Config, spec: TeamSpec, folder: RunFolder) -> None:
    """Check the values of a run's datasets and copy them into its folder, unless that is done."""
    for paths, _, place in copies(config, folder.replay):
        if not (place / MANIFEST).exists():
            source = DatasetFiles(*paths)
            check_fits(source, config, spec)
            _check_disk(source.disk_bytes(), folder, "The dataset's copy", "Use fewer episodes")
            source.copy(place, config, spec if config.dataset else source.spec)


def check_room(config: Config, spec: TeamSpec, folder: RunFolder) -> str:
    """Refuse a run that cannot fit this machine, and otherwise say what it needs."""
    disk, memory = config.needs(spec)
    sizes = [key for key in fields_of(type(config)) if key.startswith("buffer_")]
    held = disk - config.replaced(checkpoint_every=0).needs(spec)[0]
    what = "Replay"
    keys = " or ".join(sizes)
    if held > disk / 10:
        what = f"Replay, with {size_text(held)} of older experience that the kept checkpoints hold on to,"
        keys = f"keep_checkpoints or checkpoint_every{f', or {keys}' if held < 0.9 * disk else ''}"
    _check_disk(disk, folder, what, f"Lower {keys}")
    check_fits_in_memory(config, spec)
    on_disk = f"{size_text(disk)} of disk and " if disk else ""
    memory += sum(network_bytes(config, spec).values())
    return f"It needs about {on_disk}{size_text(memory)} of memory, beside TensorFlow's own."


def check_fits_in_memory(config: Config, spec: TeamSpec) -> None:
    """Refuse sizes that pass one by one, but together are over a limit or more than this machine holds."""
    envs = (config.num_envs or 0) * ((config.actors or 1) if config.has_workers else 1)
    check_products(flattened(config.model_dump()), envs, min(config.round_steps, config.steps))
    experience = {"num_envs, batch_size, window or rollout_steps, or `resize`": config.needs(spec)[1]}
    needs = experience | network_bytes(config, spec)
    check_memory(needs)
    if config.env and config.runner == "local":
        check_memory(needs | {"num_envs": env_bytes(env_config(config), envs)})


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def _check_services(config: Config) -> None:
    if config.runner == "ray":
        check_address(config.ray_address)
    check_files(config.ray_files)
    if config.wandb_project:
        require("wandb", "wandb_project", "wandb")


def _check_given_weights(config: Config, spec: TeamSpec) -> None:
    given = config.given_weights(spec) if config.init_from else {}
    if given and config.init_from:
        weights, path = initial_weights(config.init_from)
        if not all(np.array_equal(weights.get(name, ()), array) for name, array in given.items()):
            raise InputError(
                f"embeddings would be ignored: the weights in {path} bring another table. "
                "Give the file that they were trained with, or leave out embeddings or init_from."
            )


def _check_schedule(config: Config, spec: TeamSpec) -> None:
    """Open the env at each stage of `env_schedule`, and refuse one whose spaces differ."""
    for arguments in all_stages(config):
        name = f"The env with {', '.join(f'{key}={value}' for key, value in arguments)}"
        try:
            with open_env(with_arguments(env_config(config), arguments), 1) as env:
                found = env.spec
        except (EnvError, InputError) as error:
            are_whole = all(schedule.whole for schedule in config.env_schedule.values())
            hint = "" if are_whole else "\nFor an argument that counts something, add `whole: true`."
            raise InputError(f"env_schedule: {name} cannot be built. {error}{hint}") from None
        try:
            check_alike(spec, found, name, with_state=True)
        except InputError as error:
            raise InputError(f"env_schedule: {error} To change sizes, chain runs with init_only.") from None


def _check_eval_tasks(config: Config) -> None:
    """Open each of `eval_tasks`. Whether the network can play it shows once that is built."""
    for name, task in config.eval_tasks.items():
        try:
            open_env(env_config(config, evaluation=True).for_task(task), 1).close()
        except InputError as error:
            raise InputError(f"eval_tasks.{name}: {error}") from None


def _check_disk(needed: int, folder: RunFolder, what: str, remedy: str) -> None:
    free = shutil.disk_usage(nearest_existing(folder.path)).free
    free += sum(path.stat().st_size for path in folder.replay.glob("*.h5"))
    if free < _LEAST_FREE_BYTES:
        raise InputError(
            f"The disk at {folder.path} is full. Free some space, or choose an --out on another."
        )
    if needed > free:
        raise InputError(
            f"{what} needs about {size_text(needed)} of disk, which is {size_text(needed - free)} more than "
            f"is free at {folder.path}. {remedy}, or choose an --out on a larger disk."
        )


def _resolved(config: Config, spec: TeamSpec) -> Config:
    """Fill in the config's defaults. An env that needs a process for each copy gets few copies."""
    resolved = config.resolved(spec)
    is_costly = config.isolate_envs or launches_a_game(spec)
    if is_costly and config.num_envs is None and (resolved.num_envs or 0) > _COSTLY_COPIES:
        return config.with_defaults(num_envs=_COSTLY_COPIES).resolved(spec)
    return resolved


def _look_at_env(config: Config, evaluation: bool = False) -> tuple[Config, TeamSpec]:
    spec = probe(config, evaluation)
    config = with_copies_apart(config, evaluation)
    if config.eval_env and not evaluation:
        config = with_copies_apart(config, evaluation=True)
    images = (*spec.obs_images, *spec.state_images)
    if config.resize is None and any(max(image.shape[:2]) > _LARGEST_SIDE for image in images):
        log.warning(
            "The env's images are large, so they are resized to 84 × 84. Set `resize` for another size."
        )
        config = config.replaced(resize=(84, 84))
        spec = probe(config, evaluation)
    check_wrappers(env_config(config, evaluation))
    if (config.dataset or config.replay_from) and changes_rewards(env_config(config, evaluation)):
        raise InputError(
            "A wrapper changes the rewards, but would not reach those of the stored episodes. Leave it out, "
            "or shape the rewards in a `learner`."
        )
    return config, with_habits(spec, env_config(config, evaluation), config.workers)


def _look_at_dataset(config: Config) -> tuple[Config, TeamSpec]:
    """Read the team's spec from the dataset. Any env adds its names and spaces, but not its state."""
    source = DatasetFiles(*paths_of(config.dataset))
    if source.team_reward in ("sum", "mean") and source.team_reward != config.team_reward:
        if "team_reward" in config.model_fields_set:
            raise InputError(
                f"team_reward is {config.team_reward}, but the rewards in {source.name} are the agents' "
                f"{source.team_reward}. Leave team_reward out."
            )
        config = config.replaced(team_reward=source.team_reward)
    source.check_fields(config)
    check_dataset_for_actor(config, source)
    spec = stored = source.spec
    if config.env or config.eval_env:
        config, spec = _look_at_env(config, evaluation=True)
        check_alike(stored, spec, config.eval_env or config.env or "", owner="dataset")
    config = with_time_limit(config, source)
    spec = with_masks(spec, source)
    limit = spec.max_episode_steps or config.dataset_time_limit
    if not limit:  # the longest episode sizes the batches, but shortens no horizon
        unlimited = config.with_defaults(**config.defaults(replace(spec, max_episode_steps=None)))
        config = config.replaced(gamma=unlimited.gamma)
    if not (config.env or config.eval_env) and np.count_nonzero(source.lengths) >= _FEWEST_TO_HOLD_OUT:
        config = config.with_defaults(held_out=0.1)
    return config, replace(
        spec,
        state_size=stored.state_size,
        state_images=stored.state_images,
        max_episode_steps=max(limit or 0, int(source.lengths.max())),
    )
