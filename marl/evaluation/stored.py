"""Rebuild a config or a network from what a run or an export has stored."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from marl import own_methods
from marl.agents.actor import Model
from marl.agents.building import with_actor
from marl.agents.controller import Controller
from marl.algorithms import ALGORITHMS, method_of, parse_config
from marl.config import stored
from marl.config.common import Config
from marl.config.sections import Epsilon
from marl.config.yaml_file import Document, read_mapping
from marl.data.ranges import Ranges
from marl.evaluation.naming import Checkpoint
from marl.exports.description import Description
from marl.runners.system import build_network, graph_key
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
    if "corrects" in described:
        config = config.replaced(from_baseline="correction")
    return config.replaced(epsilon=Epsilon(shape="constant", start=described["sample_epsilon"]))


def load_run(folder: RunFolder, checkpoint: Checkpoint) -> tuple[Config, TeamSpec, Model, Ranges]:
    """Load a run's config, its team's spec, its agents' network as a model, and its readings' ranges."""
    config, network = load_network(folder, checkpoint)
    from marl.agents.model import NetworkModel

    model = NetworkModel(network, config.kernels, learns=False, like=graph_key(config, network.spec))
    return config, network.spec, model, folder.ranges()


def load_rule(run: Path | None, config: Config) -> Controller:
    """Load the rule that a run corrects, from the run's own copy."""
    assert run and config.baseline
    with run_code(run, config, ["baseline"]):
        return Controller(config.baseline)


def acting_config(folder: RunFolder) -> Config:
    """Read a run's config in full. That imports a user's `algo`, but no `learner`, which only trains."""
    config = folder.config()
    if config.algo in ALGORITHMS:
        return config
    values = read_mapping(folder.config_file).values | {"learner": None}
    method = method_of(config)
    own = own_methods.outlined(values, method.settings)
    return own_methods.tied_to(method, parse_config(Document(own), imports=True)).replaced(team=config.team)


def load_network(folder: RunFolder, checkpoint: Checkpoint) -> tuple[Config, AgentNetwork]:
    config = folder.config()
    spec = folder.spec()
    arrays, path = folder.weights(checkpoint)
    with onednn_allowed(config.onednn):
        start_tensorflow()
    from marl.networks import weights

    with run_code(folder.path, config, NETWORK_KEYS), own_settings(config.seed):
        config = acting_config(folder)
        config = with_actor(config, spec, method_of(config).actor)
        network = build_network(config, spec)
    own = {name: array for name, array in arrays.items() if name.startswith("agent/")}
    weights.load(weights.named_variables({"agent": network}), own, str(path))
    return config, network
