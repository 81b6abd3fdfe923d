"""Runs the agents' `Network` to act and to learn: prepares its inputs and adds the head.

    a batch or an env's step -> TeamInputs -> for each group, a Tower (encoder, Network, head) -> scores

While learning, the real steps of a batch `[B, t, N, ...]` are packed into rows `[R, N, ...]`, so that no
time goes on padding. The packing stays in here: a loss sees only `[B, t, N, ...]`.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, once, select
from marl.config.common import Config
from marl.errors import TiedToSize, one_line
from marl.kernels.backend import packing_of
from marl.networks import scope, sizes, weights
from marl.networks.agent import AgentNetwork, Function
from marl.networks.base import Network, NetworkInputs
from marl.networks.groups import Groups, merge_leading, split_leading
from marl.networks.heads import Head
from marl.networks.inputs import Counts, TeamInputs, agent_layout, obs_encoder, packed_steps, targeted_lists
from marl.networks.meanings import AGENT_ROWS, OF_A_TEAM, OF_AN_AGENT, team_rows
from marl.networks.recurrence import OneStep, Recurrence, Sequences
from marl.networks.tower import Tower
from marl.ops.batches import of_agents
from marl.parts import NETWORKS
from marl_envs import TeamSpec
from marl_envs.codec.resize import with_entities
from marl_envs.spec import Arrays, Layout

log = logging.getLogger("marl")


class Unrolled(NamedTuple):
    """The outputs of the agents' network at each of a batch's t observations."""

    scores: Tensor  # [B, t, N, P]
    hidden: Tensor  # [B, t, N, H]


class TeamNetwork(AgentNetwork):
    """Holds a `Network` for each group of agents. `step` acts, and `unroll` computes the same for learning.

    Args:
        head: What the last layer means.
        network: The class to host. By default, the one that the key `network` names.
        size: Another number of agents, and of each list's entities, than `spec` has.

    Attributes:
        input_layout: The inputs of `step`, for one row: an agent if the network is `agentwise`, else a team.
        extras: The name and the width of each array that the actor adds to its inputs.
        hidden_size: H, the width of the features that the head reads.
        tied_by: The settings that are known to fix the number of "agents" and of "entities".
        free: The sizes that `step` leaves open, as it does in an export.
    """

    def __init__(
        self,
        config: Config,
        spec: TeamSpec,
        head: Head,
        network: type[Network] | None = None,
        size: tuple[int, Mapping[str, int]] | None = None,
    ) -> None:
        super().__init__(spec)
        kind = network or NETWORKS.load(config.network)
        self._config = config
        self._kind = kind
        self.head = head
        self.extras = tuple(config.extras.items())
        self.groups = Groups(spec, config.sharing)
        self.agentwise = kind.agentwise
        self.communicates = bool(kind.communicates) and spec.n_agents > 1
        self.inputs = TeamInputs(spec, config, kind.pools_entities)
        self.n_agents, self.counts = size or (spec.n_agents, self.inputs.counts)
        self.progress = tf.Variable(0.0, trainable=False)
        # The rule's margin over Q-values fades with this, which a longer or a later run does not set back.
        self.furthest = tf.Variable(0.0, trainable=False) if spec.advised and not head.correction else None

        self.towers = [self._new_tower(members) for members in self.groups.members]
        self.log_std = list(head.log_std)
        self.hidden_size = self.towers[0].hidden_size
        # A tower that runs over the whole team keeps a hidden state for every agent.
        self.memory_size = self.towers[0].memory_size * (1 if self.agentwise else len(self.towers))
        self.input_layout = self._layout(of_team=not self.agentwise)

        self.about = AGENT_ROWS if self.agentwise else team_rows(self.communicates)
        self.meanings = OF_AN_AGENT if self.agentwise else OF_A_TEAM
        self.tied_by = sizes.ties_of_settings(config, spec, kind)
        self.free: tuple[str, ...] = ()

    # Acting

    def step(self, inputs: Tensors) -> Tensors:
        """Take one step: return the `scores`, the greedy action and the `next_memory` of each row."""
        outputs = self._step_agents(inputs) if self.agentwise else self._step_teams(inputs)
        return outputs | self.decide(inputs, outputs)

    def decide(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        scores = outputs["scores"]
        if self.spec.advised:
            scores = self.head.favouring_rule(scores, inputs["advice"], self.furthest)
        if self.agentwise:
            return self.head.greedy(scores, inputs)
        if self.towers[0].targeted and not self.spec.n_controls:  # the number of actions follows the entities
            best = tf.argmax(tf.where(inputs["legal"], scores, -np.inf), axis=-1, output_type=tf.int32)
            return {"actions": best[..., None]}
        greedy = self.head.greedy(merge_leading(scores), _head_inputs(inputs))
        return {key: split_leading(value, scores) for key, value in greedy.items()}

    def _step_teams(self, inputs: Tensors) -> Tensors:
        counts: Counts = self.counts
        if "entities" in inputs:
            counts = dict(zip(counts, tf.unstack(inputs["entities"][0], len(counts)), strict=True))
        steps = self.inputs.preprocessed(inputs, counts)
        recurrence = OneStep(inputs.get("memory"))
        outputs, _ = self._run_on_team(steps, counts, recurrence, training=False)
        memory = {"next_memory": tf.concat(recurrence.states, axis=-1)} if self.memory_size else {}
        return {"scores": self.scores(outputs, steps)} | memory

    def _step_agents(self, inputs: Tensors) -> Tensors:
        """Step rows of single agents, each as a team of one."""
        steps = self.inputs.preprocessed(
            {key: tf.expand_dims(x, 1) for key, x in inputs.items()}, self.counts
        )

        def step_tower(tower: Tower, own: Tensors) -> Tensors:
            recurrence = OneStep(own.get("memory"))
            outputs, _ = self._run_tower(tower, own, self.counts, recurrence, training=False)
            memory = {"next_memory": tf.concat(recurrence.states, axis=-1)} if self.memory_size else {}
            return {key: tf.squeeze(x, 1) for key, x in ({"scores": outputs} | memory).items()}

        results = self.groups.map_rows(step_tower, self.towers, steps, inputs["agent"])
        return results | {"scores": self.head.scores(results["scores"], inputs)}

    # Learning

    def unroll(self, batch: Tensors, training: bool = False) -> Unrolled:
        """Return the scores and features at each of a batch's observations. Each batch is unrolled once."""

        def unpacked() -> Unrolled:
            return Unrolled(*map(packing_of(batch).unpack, self.packed_outputs(batch, training)))

        return once(batch, (id(self), "unroll", training), unpacked)

    def scaled_obs(self, batch: Tensors) -> Tensor:
        """Return the observations `[B, t, N, D]` as the network gets them."""
        return packing_of(batch).unpack(self.packed_inputs(batch)["obs"])

    def features(self, batch: Tensors) -> Tensor:
        """Compute `Network.features`, `[B, t, N, F]`, from each step alone."""
        steps = self.packed_inputs(batch)
        features = []
        with scope.counting(None), Recurrence().active():
            for group, tower in enumerate(self.towers):
                own = self.groups.take_all(steps, group) if self.agentwise else steps
                inputs = self.named(tower, own, self.counts, True)
                # Through the class, since a network may well have a layer called `features`.
                x = type(tower.network).features(tower.network, inputs, training=True)
                features.append(x if self.agentwise else self.groups.take(x, group))
        return packing_of(batch).unpack(self.groups.join(features))

    def packed_inputs(self, batch: Tensors) -> Tensors:
        """Return the preprocessed inputs of every agent at every packed step, `[R, N, ...]`."""

        def scaled() -> Tensors:
            steps = packed_steps(batch, self._layout(of_team=False), self.spec)
            return self.inputs.preprocessed(steps, self.counts)

        return once(batch, (id(self), "inputs"), scaled)

    def packed_outputs(self, batch: Tensors, training: bool) -> tuple[Tensor, Tensor]:
        """Return the scores `[R, N, P]` and the features `[R, N, H]` at the packed steps."""

        def run() -> tuple[Tensor, Tensor]:
            with scope.counting(packing_of(batch).real_rows if training else None):
                outputs, hidden = self.run_sequences(batch, training)
            return self.scores(outputs, self.packed_inputs(batch)), hidden

        return once(batch, (id(self), "outputs", training), run)

    def has_trained_on(self, batch: Tensors) -> bool:
        """Say whether a batch has cached a training pass of this network, which a target can reuse."""
        return (id(self), "outputs", True) in getattr(batch, "kept", {})

    def run_sequences(self, batch: Tensors, training: bool) -> tuple[Tensor, Tensor]:
        """Return the last layer's outputs and the features at the packed steps."""
        packing = packing_of(batch)
        steps = self.packed_inputs(batch)
        start = self._first_memory(batch)
        if not self.agentwise:
            return self._run_on_team(steps, self.counts, Sequences(start, packing, training), training)

        results = []
        for group, tower in enumerate(self.towers):
            recurrence = Sequences(self.groups.take(start, group), packing, training)
            own = self.groups.take_all(steps, group)
            results.append(self._run_tower(tower, own, self.counts, recurrence, training))
        outputs, hidden = zip(*results, strict=True)
        return self.groups.join(outputs), self.groups.join(hidden)

    def _first_memory(self, batch: Tensors) -> Tensor:
        """Return the hidden states at which the packed sequences start. A dataset's start from zeros."""
        packing = packing_of(batch)
        if "memory" in batch:
            return packing.first(batch["memory"])
        return tf.zeros([packing.size, batch["alive"].shape[2], self.memory_size])

    # Learning, one group at a time

    def unroll_group(self, batch: Tensors, group: int, training: bool = False) -> Unrolled:
        """Run one group's tower alone, and return the outputs `[B, t, n, ...]` of its n agents.

        If the network is `agentwise`, the batch need hold only these agents.
        """
        members = self.groups.members[group]
        tower = self.towers[group]
        if self.agentwise:
            batch = of_agents(batch, members.tolist())
            steps = packed_steps(batch, self._layout(of_team=False), self.spec, members)
            steps = self.inputs.preprocessed(steps, self.counts)
            start = self._first_memory(batch)
        else:
            steps = self.packed_inputs(batch)
            start = self._first_memory(batch)[
                ..., group * tower.memory_size : (group + 1) * tower.memory_size
            ]

        packing = packing_of(batch)
        recurrence = Sequences(start, packing, training)
        with scope.counting(packing.real_rows if training else None):
            outputs, hidden = self._run_tower(tower, steps, self.counts, recurrence, training)
        if not self.agentwise:
            outputs = self.groups.take(outputs, group)
            hidden = self.groups.take(hidden, group)
            steps = self.groups.take_all(select(steps, "legal", "agent", "advice"), group)
        scores = self.head.of_group(group).scores(merge_leading(outputs), _head_inputs(steps))
        return Unrolled(packing.unpack(split_leading(scores, outputs)), packing.unpack(hidden))

    def unroll_beside(self, batch: Tensors, group: int, others: Unrolled, training: bool = False) -> Unrolled:
        """Return the team's outputs: one group's from its tower, and the rest as they are in `others`.

        They are kept as the batch's `unroll`, so a loss and its critics run no further tower.
        """
        own = self.unroll_group(batch, group, training)
        team = Unrolled(*(self.groups.put(x, new, group) for x, new in zip(others, own, strict=True)))
        once(batch, (id(self), "outputs", training), lambda: tuple(map(packing_of(batch).pack, team)))
        return once(batch, (id(self), "unroll", training), lambda: team)

    def group_weights(self, group: int) -> list[Any]:
        """List the layers and variables that only one group of agents uses."""
        return [self.towers[group], *self.log_std[group : group + 1]]

    def observe(self, batch: Tensors) -> None:
        self.inputs.observe(batch)

    def set_progress(self, progress: Tensor) -> None:
        self.progress.assign(progress, read_value=False)
        if self.furthest is not None:
            self.furthest.assign(tf.maximum(self.furthest, progress), read_value=False)

    # Running the towers

    def named(self, tower: Tower, steps: Tensors, counts: Counts, training: bool) -> NetworkInputs:
        """Return a tower's inputs, from steps that have been scaled."""
        return self.inputs.named(steps, counts, tower.encoder, tf.convert_to_tensor(self.progress), training)

    def scores(self, outputs: Tensor, steps: Tensors) -> Tensor:
        """Turn the last layer's outputs `[R, N, P]` into scores."""
        return split_leading(self.head.scores(merge_leading(outputs), _head_inputs(steps)), outputs)

    def _run_tower(
        self, tower: Tower, steps: Tensors, counts: Counts, recurrence: Recurrence, training: bool
    ) -> tuple[Tensor, Tensor]:
        with recurrence.active():
            return tower.run(self.named(tower, steps, counts, training), training)

    def _run_on_team(
        self, steps: Tensors, counts: Counts, recurrence: Recurrence, training: bool
    ) -> tuple[Tensor, Tensor]:
        """Run every tower over the whole team, so that messages can be read.

        Each agent's outputs come from its own group's tower.
        """
        outputs, hidden = self._run_tower(self.towers[0], steps, counts, recurrence, training)
        for group in range(1, len(self.towers)):
            own_outputs, own_hidden = self._run_tower(self.towers[group], steps, counts, recurrence, training)
            is_member = (tf.gather(self.groups.of_agent, steps["agent"]) == group)[..., None]
            outputs = tf.where(is_member, own_outputs, outputs)
            hidden = tf.where(is_member, own_hidden, hidden)
        return outputs, hidden

    # Building

    def _new_tower(self, members: np.ndarray) -> Tower:
        config = self._config
        layout = self._layout(of_team=True)
        blank = {key: tf.zeros((3, *shape), dtype) for key, (shape, dtype) in layout.items()}
        encoder = obs_encoder(self.spec, config)
        steps = self.inputs.preprocessed(blank, self.counts)
        example = self.inputs.named(steps, self.counts, encoder, tf.zeros([]), training=False)
        spec = self.inputs.describe(example, members)
        network = NETWORKS.instance(self._kind, config.network, spec, config.network_args)
        return Tower(encoder, network, self.head, targeted_lists(self.spec), example)

    def _layout(self, of_team: bool) -> Layout:
        """Declare what one agent is given at a step, or the whole team."""
        layout = agent_layout(with_entities(self.spec, self.counts), self._config, self.memory_size)
        if self.spec.neighbours and not self.agentwise:
            layout["neighbours"] = ((self.n_agents,), np.dtype(np.bool_))
        if not of_team:
            return layout
        layout["alive"] = ((), np.dtype(np.bool_))
        return {key: ((self.n_agents, *shape), dtype) for key, (shape, dtype) in layout.items()}

    # Exports, and teams of another size

    def functions(self) -> dict[str, Function]:
        layout = dict(self.input_layout)
        if "entities" in self.free:
            layout["entities"] = ((len(self.counts),), np.dtype(np.int32))
        free = sizes.free_axes(layout, self.free, bool(self.towers[0].targeted))
        return {"step": Function(self.step, layout, free)}

    def facts(self) -> dict[str, Any]:
        rows = {} if self.agentwise else {"rows": "teams", "communicates": self.communicates}
        return rows | {"tied_by": dict(self.tied_by)}

    def make_valid(self, inputs: Arrays, rng: np.random.Generator) -> None:
        if "entities" in inputs:
            inputs["entities"][:] = list(self.counts.values())

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> TeamNetwork:
        """Return a network with these weights for another team. Raise TiedToSize where they do not fit."""
        if self.agentwise:
            return self
        if n_agents != self.n_agents and sizes.reads_ids(self):
            raise TiedToSize("agent_id: true")
        try:
            size = (n_agents, dict(entities))
            other = type(self)(self._config, self.spec, self.head, self._kind, size)
            weights.load(weights.named_variables(other), weights.read(weights.named_variables(self)), "")
        except Exception as error:
            log.debug(one_line(error))
            raise TiedToSize(f"network: {self._config.network}") from None
        return other

    def for_export(self) -> TeamNetwork:
        """Return a copy whose `step` accepts any team or list size for which a trial gave right results."""
        if self.agentwise or all(self.tied_by.values()):
            return self
        copy = self.resized(self.n_agents, self.counts)
        copy.tied_by = sizes.ties_of_graph(copy, self._config.network)
        copy.free = tuple(what for what, tie in copy.tied_by.items() if not tie)
        return copy


def _head_inputs(steps: Tensors) -> Tensors:
    """Return what a head reads of `steps [R, N, ...]`, with a row for each agent."""
    return {key: merge_leading(steps[key]) for key in ("legal", "agent", "advice") if key in steps}
