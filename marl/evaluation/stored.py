"""Rebuild a config or a network from what a run or an export has stored."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from marl import own_methods
from marl.agents.selector import Model
from marl.algorithms import ALGORITHMS, method_of, parse_config
from marl.config import stored
from marl.config.common import Config
from marl.config.sections import Epsilon
from marl.config.yaml_file import Document, read_mapping
from marl.evaluation.naming import Checkpoint
from marl.exports.description import Description
from marl.runners.system import build_network
from marl.runtime import onednn_allowed, start_tensorflow
from marl.runtime.settings import own_settings
from marl.store.code import NETWORK_KEYS, run_code
from marl.store.folder import RunFolder
from marl.store.migrate import upgraded_export_settings
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.networks.agent import AgentNetwork


def config_of_export(described: Description) -> Config:
    """Rebuild the config from an export's description, with the ε that its run ended with."""
    config = parse_config(Document(stored.from_json(upgraded_export_settings(described))))
    return config.replaced(epsilon=Epsilon(shape="constant", start=described["sample_epsilon"]))


def load_run(source: str | Path, checkpoint: Checkpoint) -> tuple[Config, TeamSpec, Model]:
    """Load a run's config, its team's spec, and its agents' network as a model."""
    config, network = load_network(RunFolder.existing(source), checkpoint)
    from marl.agents.model import NetworkModel

    return config, network.spec, NetworkModel(network, config.kernels)


def acting_config(folder: RunFolder) -> Config:
    """Read a run's config in full. That imports a user's `algo`, but no `learner`, which only trains."""
    config = folder.config()
    if config.algo in ALGORITHMS:
        return config
    values = read_mapping(folder.config_file).values | {"learner": None}
    method = method_of(config)
    own = own_methods.outlined(values, method.settings)
    return own_methods.tied_to(method, parse_config(Document(own), imports=True))


def load_network(folder: RunFolder, checkpoint: Checkpoint) -> tuple[Config, AgentNetwork]:
    config = folder.config()
    spec = folder.spec()
    arrays, path = folder.weights(checkpoint)
    with onednn_allowed(config.onednn):
        start_tensorflow()
    from marl.networks import weights

    with run_code(folder.path, config, NETWORK_KEYS), own_settings(config.seed):
        config = acting_config(folder)
        network = build_network(config, spec)
    own = {name: array for name, array in arrays.items() if name.startswith("agent/")}
    weights.load(weights.named_variables({"agent": network}), own, str(path))
    return config, network
