"""A trained team, wherever it was stored.

Greedy play from an ONNX export needs only NumPy and onnxruntime. So whatever needs more is imported late.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marl import agents
from marl.agents import resizing
from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.agents.scored import EpsilonGreedy
from marl.agents.selector import Model
from marl.errors import InputError
from marl.evaluation.naming import FINAL, Checkpoint, located
from marl.exports import onnx_model, saved_model
from marl.exports.description import STEP, Damaged, Description, ExportedModel
from marl_envs import TeamSpec
from marl_envs.errors import nearest

if TYPE_CHECKING:
    from marl.config.common import Config


@dataclass(frozen=True)
class Trained:
    """A model with its team, and with the run's config or the export's description as its `source`."""

    source: Config | Description
    spec: TeamSpec
    model: Model

    @cached_property
    def config(self) -> Config:
        """The run's config. An export's has only the algorithm, task, any search and last exploration."""
        from marl.evaluation.stored import config_of_export

        return config_of_export(self.source) if isinstance(self.source, dict) else self.source

    @property
    def picked_a_side(self) -> bool:
        """Whether the key `team` chose some of the env's agents."""
        source = self.source
        return (source["settings"].get("team") if isinstance(source, dict) else source.team) is not None

    def agent(self, num_envs: int, sample: bool = False, seed: int | None = None) -> TeamAgent:
        """Build a greedy agent. With `sample` it keeps its last ε, and draws from its policy or search."""
        if STEP in self.model.layouts and not sample:  # that function gives the greedy action itself
            return TeamAgent(EpsilonGreedy(self.model, self.spec), num_envs)
        from marl.config.sections import Epsilon

        config = self.config
        explorer = None
        if sample:
            epsilon = Epsilon(shape="constant", start=config.epsilon.at(config.steps, config.steps))
            others = config.exploration.final(config.steps)
            rng = np.random.default_rng(seed)
            explorer = Explorer(self.spec, epsilon, others, num_envs, 1, rng)
        return TeamAgent(self._actor()(self.model, self.spec, config, explorer), num_envs)

    def _actor(self) -> Any:
        if not isinstance(self.source, dict):
            from marl.algorithms import method_of

            return method_of(self.source).actor
        if self.source["actor"] not in agents.__all__:
            raise InputError(
                f"This export explores by its method's own {self.source['actor']}, which it does not hold. "
                "Load the run to sample from it, or serve the export greedily."
            )
        return getattr(agents, self.source["actor"])

    def for_team(self, stand_ins: Mapping[Any, int], entities: Mapping[str, int]) -> Trained:
        """Reuse the weights for other agents and entity counts.

        `stand_ins` maps each new agent to the index of the trained agent that it plays like.
        """
        model, spec = resizing.for_team(self.model, self.spec, stand_ins, entities)
        return replace(self, spec=spec, model=model)


def load_trained(source: str | Path, checkpoint: Checkpoint = FINAL) -> Trained:
    """Load the agents' network of a run or an export. This needs neither the env nor the mixer."""
    path, checkpoint = located(source, checkpoint)
    if not path.exists():
        raise InputError(
            f"There is no policy '{source}'.{nearest(str(source), ['random'])} Give a run or an export."
        )
    if path.suffix.lower() == ".npz" and path.is_file():
        raise InputError(f"{source} holds only weights, for `init_from`. Give a run folder or an export.")
    if path.suffix.lower() in (".h5", ".hdf5") and path.is_file():
        raise InputError(f"{source} holds episodes, for `dataset`. Give a run folder or an export.")
    inside = (onnx_model.IN_FOLDER, saved_model.DESCRIPTION, "saved_model.pb")
    if path.is_file() or (
        any((path / name).exists() for name in inside) and not (path / "run.json").exists()
    ):
        if checkpoint not in (FINAL, "last"):
            raise InputError(
                f"{source} is an export, which has no other checkpoint. Leave --checkpoint or @STEP out."
            )
        return load_export(path)
    from marl.evaluation.stored import load_run

    return Trained(*load_run(path, checkpoint))


def load_model(path: Path) -> ExportedModel:
    file = path / onnx_model.IN_FOLDER if path.is_dir() else path
    return onnx_model.load(file) if file.is_file() else saved_model.load(path)


def load_export(path: Path) -> Trained:
    try:
        model = load_model(path)
        described = model.description
        if "algo" not in described["settings"] or "sample_epsilon" not in described:
            raise KeyError
        return Trained(described, TeamSpec.from_json(described["env_spec"]), model)
    except (KeyError, TypeError, AttributeError):
        raise Damaged(path, "its description is incomplete") from None
