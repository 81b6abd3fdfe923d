"""The weights that a run starts from: another run's, or only its agents' network."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from marl.config.base import fields_of
from marl.config.common import Config
from marl.config.keys import NetworkSettings
from marl.errors import InputError, RunError
from marl.store import archive
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.networks.weights import Variables

log = logging.getLogger("marl")

_WITH = {
    "network_args": "network",
    "encoder_args": "encoder",
    "core_layers": "core",
}  # keys that go with another


class Start(NamedTuple):
    """Weights by name, and their source. By `scope` they are "all", the "agent"'s or just "some"."""

    arrays: Arrays
    source: Path | str
    scope: str


def starting_weights(config: Config, spec: TeamSpec) -> Start | None:
    """What the config gives a run to start from, if anything."""
    if not config.init_from:
        given = config.given_weights(spec)
        return Start(given, "the config's files", "some") if given else None
    arrays, path = initial_weights(config.init_from)
    arrays |= {name: 0 * array for name, array in arrays.items() if name.endswith("agent/progress")}
    return Start(arrays, path, config.init_only or "all")


def with_source_network(config: Config) -> Config:
    """Under `init_from`, the settings of the network that were not given become the source run's."""
    if not config.init_from:
        return config
    source = RunFolder(config.init_from)
    if not source.exists():
        return _like_weights(config, " ".join(initial_weights(config.init_from)[0]))
    theirs, given = source.config(), config.model_fields_set
    keys = fields_of(NetworkSettings).keys() & fields_of(type(config)).keys() & fields_of(type(theirs)).keys()
    return config.replaced(**{key: getattr(theirs, key) for key in keys if not given & {key, _WITH.get(key)}})


def _like_weights(config: Config, names: str) -> Config:
    """A file of weights has no settings, but the names in it show whether it has norms and statistics."""
    if config.obs.standardise and "/moments/" not in names:
        log.info("init_from: these weights have no statistics of observations, so obs.standardise is off.")
        config = config.replaced(obs=config.obs.replaced(standardise=False))
    return config if "norm" in names.replace("normaliser", "") else config.with_defaults(layer_norm=False)


def agent_weights(start: Start, variables: Variables, config: Config) -> Arrays:
    """The weights in `start` for the agents' network. A head or deviations that do not fit start afresh."""
    own = {name: tuple(variable.shape) for name, variable in variables.items() if name.startswith("agent/")}
    theirs = {name: np.shape(array) for name, array in start.arrays.items() if name.startswith("agent/")}
    unfit = [name for name in own | theirs if own.get(name) != theirs.get(name)]
    heads = {name.rpartition("/")[0] for name in unfit if "/head/" in name or "/log_std/" in name}
    for name in (name for name in unfit if name.rpartition("/")[0] not in heads):
        raise InputError(
            f"init_only: the agents' network in {start.source} does not fit: '{name}' has the shape "
            f"{theirs.get(name)} there, and {own.get(name)} here. {_remedy(config)}"
        )
    if any(head.endswith("/head") for head in heads):
        log.warning("init_only: the last layer has another shape here, so it starts afresh.")
    return {name: start.arrays[name] for name in own if name.rpartition("/")[0] not in heads}


def _remedy(config: Config) -> str:
    ties = [f"`sharing: {config.sharing}`"] if config.sharing != "all" else []
    ties += ["`agent_id: true`"] if config.agent_id else []
    ties += ["`network: default`"] if config.network == "default" else []
    sizes = (
        f" If the team or the observation has another size: {' and '.join(ties)} would tie the weights to it."
    )
    return "Use the network settings that it was trained with." + (sizes if ties else "")


def initial_weights(source: str) -> tuple[Arrays, Path]:
    """The weights of a run's last checkpoint, or of a `.npz` file."""
    path = Path(source)
    if not path.is_file() and not RunFolder(path).exists():
        raise InputError(
            f"init_from: {path} is neither a run folder nor a file. "
            "Give a run, or weights from `marl-run export --format npz`."
        )
    try:
        if path.is_file():
            weights = archive.read_weights(path)
        else:
            weights, path = Checkpoints(RunFolder.existing(path).checkpoints).weights()
    except RunError as error:
        raise InputError(f"init_from: {error} Give a run, or weights from `export --format npz`.") from None
    for name, array in weights.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise InputError(f"init_from: '{name}' in {path} is not all finite numbers. Give other weights.")
    return weights, path
