"""A trained team, wherever it was stored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marl.agents import resizing
from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.agents.selector import Model
from marl.algorithms import RECIPES, parse_config
from marl.config import stored
from marl.config.common import Config
from marl.config.sections import Epsilon
from marl.config.yaml_file import Document
from marl.errors import InputError
from marl.exports import onnx_model, saved_model
from marl.exports.description import Damaged, ExportedModel
from marl.runtime import onednn_allowed, start_tensorflow
from marl.runtime.settings import own_settings
from marl.store.checkpoints import Checkpoints
from marl.store.code import NETWORK_KEYS, before_importing
from marl.store.folder import RunFolder
from marl_envs import TeamSpec
from marl_envs.loading.names import nearest

if TYPE_CHECKING:
    from marl.networks.base import AgentNetwork


@dataclass(frozen=True)
class Trained:
    """An export's `config` holds only the algorithm, the task, any search and the last exploration."""

    config: Config
    spec: TeamSpec
    model: Model

    def agent(self, num_envs: int, sample: bool = False, seed: int | None = None) -> TeamAgent:
        """A greedy agent. With `sample` it keeps its last ε, and draws from its policy or its search."""
        config, explorer = self.config, None
        if sample:
            epsilon = Epsilon(shape="constant", start=config.epsilon.at(config.steps, config.steps))
            others, rng = config.exploration.final(config.steps), np.random.default_rng(seed)
            explorer = Explorer(self.spec, epsilon, others, num_envs, 1, rng)
        return TeamAgent(RECIPES[config.algo].selector(self.model, self.spec, config, explorer), num_envs)

    def for_team(self, stand_ins: Mapping[Any, int], entities: Mapping[str, int]) -> Trained:
        """The same weights for other agents, each like the one at its index, and other entity counts."""
        model, spec = resizing.for_team(self.model, self.spec, stand_ins, entities)
        return Trained(self.config, spec, model)


def load_trained(source: str | Path, checkpoint: str = "last") -> Trained:
    """The agents' network of a run or an export. It needs neither the env nor the mixer."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(
            f"There is no policy '{source}'.{nearest(str(source), ['random'])} Give a run or an export."
        )
    if path.suffix.lower() == ".npz" and path.is_file():
        raise InputError(f"{source} holds only weights, for `init_from`. Give a run folder or an export.")
    if path.suffix.lower() in (".h5", ".hdf5") and path.is_file():
        raise InputError(f"{source} holds episodes, for `dataset`. Give a run folder or an export.")
    inside = (onnx_model.IN_FOLDER, saved_model.DESCRIPTION, "saved_model.pb")
    if path.is_file() or (any((path / name).exists() for name in inside) and not RunFolder(path).exists()):
        if checkpoint != "last":
            raise InputError(f"{source} is an export, which has no other checkpoint. Leave --checkpoint out.")
        return load_export(path)
    config, network = load_network(RunFolder.existing(source), checkpoint)
    from marl.agents.model import NetworkModel

    return Trained(config, network.spec, NetworkModel(network, config.kernels))


def load_network(folder: RunFolder, checkpoint: str) -> tuple[Config, AgentNetwork]:
    config, spec = folder.config(), folder.spec()
    arrays, path = Checkpoints(folder.checkpoints).weights(checkpoint)
    before_importing(folder.path, config, NETWORK_KEYS)
    with onednn_allowed(config.onednn):
        start_tensorflow()
    from marl.networks import weights

    with own_settings(config.seed):
        network = RECIPES[config.algo].build_network(config, spec)
    own = {name: array for name, array in arrays.items() if name.startswith("agent/")}
    weights.load(weights.named_variables({"agent": network}), own, str(path))
    return config, network


def load_model(path: Path) -> ExportedModel:
    file = path / onnx_model.IN_FOLDER if path.is_dir() else path
    return onnx_model.load(file) if file.is_file() else saved_model.load(path)


def load_export(path: Path) -> Trained:
    try:
        model = load_model(path)
        described = model.description
        config = parse_config(Document(stored.from_json(described["settings"])), is_stored=True)
        config = config.replaced(epsilon=Epsilon(shape="constant", start=described["sample_epsilon"]))
        return Trained(config, TeamSpec.from_json(described["env_spec"]), model)
    except (KeyError, TypeError, AttributeError):
        raise Damaged(path, "its description is incomplete") from None
