"""The weights that a run starts from: another run's, or only its agents' network."""

from __future__ import annotations

import logging
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.same_name import is_same
from marl.errors import InputError, RunError
from marl.evaluation.naming import located
from marl.exports import weights_file
from marl.exports.weights_file import NETWORK_KEYS, Weights
from marl.store import archive
from marl.store.folder import RunFolder
from marl_envs import TeamSpec
from marl_envs.codec.resize import entity_counts, stand_in
from marl_envs.compare import differences
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.networks.weights import Variables

log = logging.getLogger("marl")

_WITH = {"network_args": "network", "encoder_args": "encoder", "core_layers": "core"}  # keys that go together


class Start(NamedTuple):
    """Weights by name, and their source. By `scope` they are "all", the "agent"'s or just "some".

    Attributes:
        means: Where both act alike with controls, the last layer's columns that come before any deviations.
    """

    arrays: Arrays
    source: Path | str
    scope: str
    means: int = 0


def starting_weights(config: Config, spec: TeamSpec) -> Start | None:
    """Load the weights that a run starts from, if any. Refuse weights that are for other spaces."""
    if not config.init_from:
        given = config.given_weights(spec)
        return Start(given, "the config's files", "some") if given else None
    source = read_source(config.init_from)
    _check_spaces(source, spec, config)
    arrays = {name: 0 * x if name.endswith("agent/progress") else x for name, x in source.arrays.items()}
    acts_alike = spec.n_controls and _outputs(source.spec or spec) == _outputs(spec)
    return Start(arrays, source.path, config.init_only or "all", _outputs(spec) if acts_alike else 0)


def read_source(name: str) -> Weights:
    """Read what `init_from` names: a run, `RUN@STEP`, or a `.npz` file."""
    path, checkpoint = located(name)
    if not path.is_file() and not RunFolder(path).exists():
        raise InputError(
            f"init_from: {path} is neither a run folder nor a file. "
            "Give a run, or weights from `marl-run export --format npz`."
        )
    try:
        if path.is_file():
            source = _read_file(path)
        else:
            run = RunFolder.existing(path)
            source = Weights(*run.weights(checkpoint), run.config(), run.spec())
    except (RunError, zipfile.BadZipFile) as error:
        raise InputError(f"init_from: {error} Give a run, or weights from `export --format npz`.") from None
    for key, array in source.arrays.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise InputError(
                f"init_from: '{key}' in {source.path} is not all finite numbers. Give other weights."
            )
    return source


def initial_weights(name: str) -> tuple[Arrays, Path]:
    """Read the weights that `init_from` names, and return them with their file."""
    return read_source(name)[:2]


def _read_file(path: Path) -> Weights:
    if weights_file.is_described(path):
        return weights_file.read(path)
    run = RunFolder(path.absolute().parent.parent)
    if run.exists() and run.checkpoints == path.absolute().parent:
        return Weights(archive.read_weights(path), path, run.config(), run.spec())
    return Weights(archive.read_weights(path), path)


def with_source_network(config: Config) -> Config:
    """Take the network settings that were not given from the source in `init_from`, if there is one."""
    if not config.init_from:
        return config
    source = read_source(config.init_from)
    if source.config is None:
        return _like_weights(config, " ".join(name for name in source.arrays if name.startswith("agent/")))
    keys = set(NETWORK_KEYS) & fields_of(type(config)).keys() & fields_of(type(source.config)).keys()
    taken = {key: getattr(source.config, key) for key in keys if _is_left_open(key, config, source.config)}
    for key in sorted(taken.keys() & set(source.shortened)):
        raise InputError(
            f"init_from: {source.path} was trained with {key} {taken[key]}, whose folder it leaves out. "
            f"Set `{key}` again, with its path."
        )
    if "obs" in keys - taken.keys():
        taken["obs"] = source.config.obs.replaced(**_changes_to_obs(config))
    is_own_offline = ":" in source.config.algo and source.config.dataset
    has_agents_only = all(name.startswith("agent/") for name in source.arrays)
    if source.config.algo in ("bc", "icq") or (is_own_offline and has_agents_only):  # a clone
        taken["init_only"] = "agent"
    return config.replaced(**taken)


def _is_left_open(key: str, config: Config, theirs: Config) -> bool:
    """Tell whether `key` is unset, and any key that it depends on still matches the source's."""
    given = config.model_fields_set
    owner = _WITH.get(key)
    if owner in given and not is_same(str(getattr(theirs, owner)), str(getattr(config, owner))):
        return False
    return key not in given


def _changes_to_obs(config: Config) -> dict[str, Any]:
    usual = fields_of(type(config))["obs"].default
    own = config.obs.model_fields_set - usual.model_fields_set
    return {key: value for key, value in config.obs if key in own or value != getattr(usual, key)}


def _like_weights(config: Config, names: str) -> Config:
    """Guess the settings of bare weights, whose names show their norms, statistics and deviations."""
    if config.obs.standardise and "/moments/" not in names:
        log.info("init_from: these weights have no statistics of observations, so obs.standardise is off.")
        config = config.replaced(obs=config.obs.replaced(standardise=False))
    if "squash" in fields_of(type(config)):
        config = config.with_defaults(squash="/log_std/" not in names)
    return config if "norm" in names.replace("normaliser", "") else config.with_defaults(layer_norm=False)


def _check_spaces(source: Weights, spec: TeamSpec, config: Config) -> None:
    """Refuse spaces that mean something else than the source's.

    Where a whole array has another size, the weights' shapes decide.
    """
    own = source.spec
    if own is None:
        return
    takes_all = not config.init_only and not all(name.startswith("agent/") for name in source.arrays)
    other_entities = config.network != "default" and entity_counts(own) != entity_counts(spec)
    resized = {
        "observations": other_entities or _sizes(own, "obs") != _sizes(spec, "obs"),
        "actions": other_entities or own.n_agents != spec.n_agents,
        "state": _sizes(own, "state") != _sizes(spec, "state"),
    }
    unused = {
        "agents": _agents_may_differ(own, spec, config) and not (takes_all and own.n_agents == spec.n_agents),
        "actions": _outputs(own) != _outputs(spec),  # the last layer starts afresh
        "state": not takes_all,
    }
    for difference in differences(own, spec):
        if unused.get(difference.topic) or (difference.is_size and resized.get(difference.topic)):
            continue
        raise InputError(
            f"init_from: the env does not fit {source.path}: {difference.text('source')}. "
            f"Use the source's spaces, or leave out init_from.{_ties(config) if difference.is_size else ''}"
        )


def _agents_may_differ(own: TeamSpec, spec: TeamSpec, config: Config) -> bool:
    """Tell whether the network tells agents apart by group alone, and each agent keeps its group."""
    if config.sharing == "none" or config.agent_id:
        return False
    likes = [stand_in(own, name) for name in spec.agents]
    return all(i is not None and own.groups[i] == group for i, group in zip(likes, spec.groups, strict=True))


def _sizes(spec: TeamSpec, array: str) -> list[tuple[int, ...]]:
    """List the shapes of "obs" or "state" and its images, for one agent."""
    first = int(array == "obs")
    return [shape[first:] for key, (shape, _) in spec.observation_layout().items() if key.startswith(array)]


def _outputs(spec: TeamSpec) -> int:
    return sum(spec.action_sizes) + spec.n_controls


def agent_weights(start: Start, variables: Variables, config: Config) -> Arrays:
    """Select the weights in `start` for the agents' network. A head that does not fit starts afresh."""
    own = {name: tuple(variable.shape) for name, variable in variables.items() if name.startswith("agent/")}
    arrays = {name: array for name, array in start.arrays.items() if name.startswith("agent/")}
    for name in own.keys() & arrays.keys():
        if "/head/" in name and start.means and own[name][:-1] == arrays[name].shape[:-1]:
            arrays[name] = _with_means(np.array(variables[name].numpy()), arrays[name], start.means)
    theirs = {name: np.shape(array) for name, array in arrays.items()}
    unfit = [name for name in own | theirs if own.get(name) != theirs.get(name)]
    heads = {name.rpartition("/")[0] for name in unfit if "/head/" in name or "/log_std/" in name}
    for name in (name for name in unfit if name.rpartition("/")[0] not in heads):
        raise InputError(
            f"init_only: the agents' network in {start.source} does not fit: '{name}' has the shape "
            f"{theirs.get(name)} there, and {own.get(name)} here. "
            f"Use the network settings that it was trained with.{_ties(config)}"
        )
    if any(head.endswith("/head") for head in heads):
        log.warning("init_only: the last layer has another shape here, so it starts afresh.")
    return {name: arrays[name] for name in own if name.rpartition("/")[0] not in heads}


def _with_means(fresh: np.ndarray, trained: np.ndarray, means: int) -> np.ndarray:
    """Transfer a last layer between a head with deviations after its `means` and one without them."""
    if fresh.shape == trained.shape or min(fresh.shape[-1], trained.shape[-1]) != means:
        return trained
    return np.concatenate([trained[..., :means], fresh[..., means:]], axis=-1)


def _ties(config: Config) -> str:
    ties = [f"`sharing: {config.sharing}`"] if config.sharing != "all" else []
    ties += ["`agent_id: true`"] if config.agent_id else []
    ties += ["`network: default`"] if config.network == "default" else []
    if not ties:
        return ""
    return (
        f" If the team or the observation has another size: {' and '.join(ties)} would tie the weights to it."
    )
