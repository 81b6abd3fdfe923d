"""The agents' network around a `Network`: it acts, learns and is exported with the whole team on one axis."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.common import Config
from marl.errors import TiedToSize, one_line
from marl.kernels.packing import Packing
from marl.networks import scope, weights
from marl.networks.base import Function
from marl.networks.custom import sizes
from marl.networks.custom.inputs import Counts, TeamInputs
from marl.networks.custom.public import NetworkInputs
from marl.networks.custom.recurrence import OneStep, Recurrence, Sequences
from marl.networks.custom.tower import CustomTower
from marl.networks.groups import merge_leading, split_leading
from marl.networks.heads import Head
from marl.networks.team import TeamNetwork, Unrolled, head_inputs, packed_steps
from marl.ops.choices import best_legal
from marl_envs import TeamSpec
from marl_envs.codec.resize import common_parts, with_entities
from marl_envs.spec import Arrays, Layout

log = logging.getLogger("marl")


class CustomNetwork(TeamNetwork):
    """Its input `agent` says which of the trained agents each one plays, so the team may be another.

    Attributes:
        n_agents: With `counts`, the size of team and observation that it is built for.
        tied_by: The settings that are known to fix those sizes.
        free: The sizes that `step` leaves open, as it does in an export.
    """

    meanings = TeamNetwork.meanings | {
        "alive": "False for an agent that has left, or has not yet come. It observes zeros.",
        "agent": "The index in `agents` of the agent that this one is, or that a further one is like.",
        "entities": "The length of each list of entities in `obs`, in their order. All rows agree.",
    }

    def __init__(
        self, spec: TeamSpec, config: Config, head: Head, size: tuple[int, Mapping[str, int]] | None = None
    ) -> None:
        self._size = size
        super().__init__(spec, config, head)

    def _build_layers(self, tower: object) -> None:
        spec, config = self.spec, self._config
        self.inputs = TeamInputs(spec, config)
        self.n_agents, self.counts = self._size or (spec.n_agents, self.inputs.counts)
        self.progress = tf.Variable(0.0, trainable=False)
        self.input_layout = self._team_layout()
        blank = {key: tf.zeros((3, *shape), dtype) for key, (shape, dtype) in self.input_layout.items()}
        example = self._named(self.inputs.scaled(blank, self.counts), self.counts, training=False)
        targets = [part for part in common_parts(spec) if part.first_action is not None]
        targets.sort(key=lambda part: part.first_action or 0)
        self.towers = [
            CustomTower(self.inputs.describe(example), self.head, targets, example)
            for _ in self.groups.members
        ]
        self.hidden_size = self.towers[0].hidden_size
        self.memory_size = sum(built.memory_size for built in self.towers)
        self.input_layout = self._team_layout()
        self.communicates = bool(self.towers[0].network.communicates) and spec.n_agents > 1
        self.about = "Each row is a whole team at one step. " + (
            "The agents read each other's inputs, so all of them must be in the row."
            if self.communicates
            else "An agent's outputs depend on its own inputs alone."
        )
        self.free: tuple[str, ...] = ()
        self.tied_by = {
            "agents": "sharing: none" if config.sharing == "none" else None,
            "entities": "last_action: true" if config.last_action and targets else None,
        }

    def functions(self) -> dict[str, Function]:
        layout = dict(self.input_layout)
        if "entities" in self.free:
            layout["entities"] = ((len(self.counts),), np.dtype(np.int32))
        return {"step": Function(self.step, layout, sizes.free_axes(layout, self.free, self._has_targets))}

    def facts(self) -> dict[str, Any]:
        return {"rows": "teams", "communicates": self.communicates, "tied_by": dict(self.tied_by)}

    def step(self, inputs: Tensors) -> Tensors:
        """One step for E teams: `scores`, the greedy action and the `next_memory`, `[E, N, ...]`."""
        counts: Counts = self.counts
        if "entities" in inputs:
            counts = dict(zip(counts, tf.unstack(inputs["entities"][0], len(counts)), strict=True))
        recurrence = OneStep(inputs.get("memory"))
        scores, _ = self._run(self.inputs.scaled(inputs, counts), counts, recurrence, training=False)
        memory = {"next_memory": tf.concat(recurrence.states, axis=-1)} if self.memory_size else {}
        return {"scores": scores} | self.decide(inputs, {"scores": scores}) | memory

    def decide(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        scores = outputs["scores"]
        if self._has_targets and not self.spec.n_controls:  # the number of actions follows the entities
            return {"actions": best_legal(scores, inputs["legal"])[..., None]}
        greedy = self.head.greedy(merge_leading(scores), head_inputs(inputs))
        return {key: split_leading(value, scores) for key, value in greedy.items()}

    def unroll(self, batch: Tensors, packing: Packing, training: bool = False) -> Unrolled:
        recurrence = Sequences(self.start_memory(batch, packing), packing, training)
        with scope.counting(packing.real_rows if training else None):
            scores, hidden = self._run(self.packed_inputs(batch, packing), self.counts, recurrence, training)
        return Unrolled(packing.unpack(scores), packing.unpack(hidden))

    def packed_inputs(self, batch: Tensors, packing: Packing) -> Tensors:
        return self.inputs.scaled(packed_steps(batch, packing, self.input_layout, self.n_agents), self.counts)

    def memoryless_features(self, steps: Tensors, group: int) -> Tensor:
        with scope.counting(None):
            _, hidden = self._run(steps, self.counts, Recurrence(), training=True)
        return merge_leading(self.groups.take(hidden, group))

    def observe(self, batch: Tensors) -> None:
        self.inputs.observe(batch)

    def set_progress(self, progress: float) -> None:
        self.progress.assign(progress)

    def make_valid(self, inputs: Arrays, rng: np.random.Generator) -> None:
        if "entities" in inputs:
            inputs["entities"][:] = list(self.counts.values())

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> CustomNetwork:
        """A new network with these weights. It raises TiedToSize where they do not fit."""
        if n_agents != self.n_agents and sizes.reads_ids(self):
            raise TiedToSize("agent_id: true")
        try:
            other = CustomNetwork(self.spec, self._config, self.head, (n_agents, dict(entities)))
            weights.load(weights.named_variables(other), weights.read(weights.named_variables(self)), "")
        except Exception as error:
            log.debug(one_line(error))
            raise TiedToSize(f"network: {self._config.network}") from None
        return other

    def for_export(self) -> CustomNetwork:
        """A copy whose `step` leaves open each size that it was seen to serve rightly."""
        copy = self.resized(self.n_agents, self.counts)
        copy.tied_by = sizes.ties_of_graph(copy, self._config.network)
        copy.free = tuple(what for what, tie in copy.tied_by.items() if not tie)
        return copy

    @property
    def _has_targets(self) -> bool:
        return bool(self.towers[0].targeted)

    def _run(
        self, steps: Tensors, counts: Counts, recurrence: Recurrence, training: bool
    ) -> tuple[Tensor, Tensor]:
        """The scores and the features `[R, N, ...]` for scaled steps."""
        inputs = self._named(steps, counts, training)
        with recurrence.active():
            (outputs, hidden), *others = (tower.run(inputs, training) for tower in self.towers)
        for group, (own_outputs, own_hidden) in enumerate(others, 1):
            members = (tf.gather(self.groups.of_agent, steps["agent"]) == group)[..., None]
            outputs, hidden = tf.where(members, own_outputs, outputs), tf.where(members, own_hidden, hidden)
        return split_leading(self.head.scores(merge_leading(outputs), head_inputs(steps)), outputs), hidden

    def _named(self, steps: Tensors, counts: Counts, training: bool) -> NetworkInputs:
        return self.inputs.named(steps, counts, tf.convert_to_tensor(self.progress), training)

    def _team_layout(self) -> Layout:
        sized = with_entities(self.spec, self.counts).observation_layout()
        own = self._input_layout() | {"alive": ((), np.dtype(np.bool_))}
        return {
            key: ((self.n_agents, *(sized[key][0][1:] if key in sized else shape)), dtype)
            for key, (shape, dtype) in own.items()
        }
