"""A trained team, wherever it was stored.

Greedy play from an ONNX export needs only NumPy and onnxruntime. So whatever needs more is imported late.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marl import agents
from marl.agents import resizing
from marl.agents.actor import Actor, ActorSpec, Model
from marl.agents.agent import TeamAgent
from marl.agents.controller import Controller, Rule, is_named
from marl.agents.exploration import Explorer
from marl.agents.padded import Padded
from marl.data.ranges import Ranges
from marl.errors import InputError
from marl.evaluation.naming import FINAL, Checkpoint, located
from marl.exports import onnx_model, own_actor, saved_model
from marl.exports.description import STEP, Damaged, Description, ExportedModel
from marl_envs import TeamSpec
from marl_envs.codec.resize import with_agents, with_entities
from marl_envs.errors import nearest
from marl_envs.padding import Padding, Unpaddable

if TYPE_CHECKING:
    from marl.config.common import Config


@dataclass(frozen=True)
class Trained:
    """A model with its team, and with the run's config or the export's description as its `source`.

    Attributes:
        ranges: Those of the readings in training, where they are known.
        path: The run or the export that it came from.
        own_actor: The class by which an export acts, if that is not a built-in one.
        padding: For a policy of several tasks, how `spec` lies within the team that the model takes.
    """

    source: Config | Description
    spec: TeamSpec
    model: Model
    ranges: Ranges = field(default_factory=list)
    own_actor: type[Actor] | None = None
    path: Path | None = None
    padding: Padding | None = None

    @cached_property
    def config(self) -> Config:
        """The run's config. An export's has only the algorithm, task, any search and last exploration."""
        from marl.evaluation.stored import config_of_export

        return config_of_export(self.source) if isinstance(self.source, dict) else self.source

    @property
    def picked_a_side(self) -> bool:
        """Whether the key `team` chose some of the env's agents."""
        source = self.source
        team = source["settings"].get("team") if isinstance(source, dict) else source.learning_team
        return team is not None

    def corrected_rule(self, given: Rule | None = None, fallback: Rule | None = None) -> Controller | None:
        """Load the rule that a correction needs: the `given` one, a run's copy, or a `fallback` so named."""
        if not self.spec.advised:
            if given is not None:
                raise InputError(f"baseline would be ignored: {self.path} corrects no rule. Leave it out.")
            return None
        if not isinstance(self.source, dict) and given is None:
            from marl.evaluation.stored import load_rule

            return load_rule(self.path, self.source)
        name = self.source["corrects"] if isinstance(self.source, dict) else ""
        if given is None and not (fallback and is_named(fallback, name)):
            raise InputError(
                f"{self.path} corrects the rule {name}, and cannot act without it. An export holds no code, "
                "so pass that rule: marl.load_policy(path, baseline=rule)."
            )
        return Controller(given or fallback, restores=False)  # type: ignore[arg-type]

    def agent(self, num_envs: int, sample: bool = False, seed: int | None = None) -> TeamAgent:
        """Build a greedy agent. With `sample` it keeps its last ε, and draws from its policy or search."""
        if self.padding:
            actor = self._whole().agent(num_envs, sample, seed).actor
            return TeamAgent(Padded(actor, self.padding), num_envs)
        explorer = self._explorer(num_envs, seed) if sample else None
        if isinstance(self.source, dict):
            return TeamAgent(self._actor_of_export(self.source, explorer), num_envs)
        from marl.agents.building import build_actor
        from marl.algorithms import method_of

        usual = method_of(self.source).actor
        return TeamAgent(build_actor(self.source, self.spec, usual, self.model, explorer), num_envs)

    def _explorer(self, num_envs: int, seed: int | None) -> Explorer:
        from marl.config.sections import Epsilon

        config = self.config
        epsilon = Epsilon(shape="constant", start=config.epsilon.at(config.steps, config.steps))
        others = config.exploration.final(config.steps)
        return Explorer(self.spec, epsilon, others, num_envs, 1, np.random.default_rng(seed))

    def _actor_of_export(self, described: Description, explorer: Explorer | None) -> Actor:
        name = described["actor"]
        is_plain = STEP in self.model.layouts and not explorer  # that function gives the greedy action itself
        if name not in agents.__all__ and not is_plain:
            raise InputError(
                f"This export explores by its method's own {name}, which it does not hold. "
                "Load the run to sample from it, or serve the export greedily."
            )
        kind = self.own_actor or (Actor if is_plain else getattr(agents, name))
        spec = ActorSpec(self.spec, self.model, None if is_plain else self.config, explorer)
        return kind(spec, **described.get("actor_code", {}).get("args", {}))

    def for_team(self, stand_ins: Mapping[Any, int], entities: Mapping[str, int]) -> Trained:
        """Reuse the weights for other agents and entity counts.

        `stand_ins` maps each new agent to the index of the trained agent that it plays like.
        """
        if self.padding:
            seats = self.padding.agents.tolist()
            return self._whole().for_team({key: seats[i] for key, i in stand_ins.items()}, entities)
        if self.spec.tasks:
            with suppress(Unpaddable):  # a larger team may still suit a network that takes any size
                return self.for_task(with_agents(with_entities(self.spec, entities), stand_ins))
        model, spec = resizing.for_team(self.model, self.spec, stand_ins, entities)
        return replace(self, spec=replace(spec, tasks=()), model=model)

    def for_task(self, team: TeamSpec) -> Trained:
        """Play a team that padding makes like the trained one, or raise Unpaddable."""
        padding = Padding(replace(team, tasks=()), self.spec)
        groups = tuple(self.spec.groups[seat] for seat in padding.agents)
        return replace(self, spec=replace(padding.own, groups=groups), padding=padding)

    def _whole(self) -> Trained:
        assert self.padding
        return replace(self, spec=self.padding.padded, padding=None)


def load_trained(source: str | Path, checkpoint: Checkpoint = FINAL) -> Trained:
    """Load the agents' network of a run or an export. Of a run with `teams`, it is the first side's."""
    return load_sides(source, checkpoint)[0]


def load_sides(source: str | Path, checkpoint: Checkpoint = FINAL) -> list[Trained]:
    """Load the agents' network of each side of a run or an export. This needs neither env nor mixer."""
    path, checkpoint = found_policy(source, checkpoint)
    if _is_export(path):
        is_code = path.name.endswith(own_actor.SUFFIX)
        return [load_export(own_actor.export_of(path) if is_code else path, may_run_code=is_code)]
    from marl.evaluation.stored import load_run
    from marl.store.folder import RunFolder

    run = RunFolder.existing(path)
    sides = [run.of_side(i) for i in range(len(run.config().teams))]
    return [Trained(*load_run(side, checkpoint), path=path) for side in sides or [run]]


def found_policy(source: str | Path, checkpoint: Checkpoint = FINAL) -> tuple[Path, Checkpoint]:
    """Give the path and the checkpoint of a run or an export, and refuse what is plainly neither."""
    path, checkpoint = located(source, checkpoint)
    if not path.exists():
        hint = nearest(str(source), ["random", "self", "past", "noisy"])
        raise InputError(f"There is no policy '{source}'.{hint} Give a run or an export.")
    if path.suffix.lower() == ".npz" and path.is_file():
        raise InputError(f"{source} holds only weights, for `init_from`. Give a run folder or an export.")
    if path.suffix.lower() in (".h5", ".hdf5") and path.is_file():
        raise InputError(f"{source} holds episodes, for `dataset`. Give a run folder or an export.")
    if _is_export(path) and checkpoint not in (FINAL, "last"):
        raise InputError(
            f"{source} is an export, which has no other checkpoint. Leave --checkpoint or @STEP out."
        )
    if not (_is_export(path) or (path / "run.json").is_file()):
        raise InputError(
            f"{path} is not a run folder: it has no run.json. Give the folder that `train` wrote."
        )
    return path, checkpoint


def _is_export(path: Path) -> bool:
    inside = (onnx_model.IN_FOLDER, saved_model.DESCRIPTION, "saved_model.pb")
    holds_one = any((path / name).exists() for name in inside) and not (path / "run.json").exists()
    return path.is_file() or holds_one


def load_model(path: Path) -> ExportedModel:
    file = path / onnx_model.IN_FOLDER if path.is_dir() else path
    return onnx_model.load(file) if file.is_file() else saved_model.load(path)


def load_export(path: Path, may_run_code: bool = False) -> Trained:
    try:
        model = load_model(path)
        described = model.description
        if "algo" not in described["settings"] or "sample_epsilon" not in described:
            raise KeyError
        spec = TeamSpec.from_json(described["env_spec"])
        actor = own_actor.load_class(described, path, may_run_code)
        return Trained(described, spec, model, described.get("observation_ranges", []), actor, path)
    except (KeyError, TypeError, AttributeError):
        raise Damaged(path, "its description is incomplete") from None
