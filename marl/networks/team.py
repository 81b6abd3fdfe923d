"""The agents' network: encoder, dense layers, recurrent core and head, shared as the config says."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, history_layout, select
from marl.config.common import Config
from marl.config.keys import NetworkSettings
from marl.kernels.packing import Packing
from marl.kernels.parts import Lookup
from marl.networks.base import AgentNetwork, Function
from marl.networks.cores import GRU, LSTM, Core
from marl.networks.encoders import MLP, Encoder
from marl.networks.groups import Groups, merge_leading
from marl.networks.heads import Head
from marl.networks.normalisers import Normaliser, column_scalings
from marl_envs import TeamSpec
from marl_envs.spec import Layout


class Unrolled(NamedTuple):
    scores: Tensor  # [B, T + 1, N, P]
    hidden: Tensor  # [B, T + 1, N, H]


class Tower(keras.layers.Layer):
    """The network of one group of agents."""

    def __init__(
        self, spec: TeamSpec, settings: NetworkSettings, members: np.ndarray, head: keras.layers.Layer
    ) -> None:
        super().__init__()
        self._spec, self._settings = spec, settings
        self._ids = np.eye(spec.n_agents, dtype=np.float32)[:, members]
        self.encoder = Encoder("obs", spec.obs_images, settings)
        self.mlp = MLP(settings.widths, settings)
        self.cores: list[Core] = []
        self.head = head
        self.built = True

    def features(self, inputs: Tensors, training: bool) -> Tensor:
        """What the core reads, `[R, F]`."""
        spec, settings = self._spec, self._settings
        parts = [self.encoder(inputs, training=training)]
        if settings.agent_id and self._ids.shape[1] > 1:
            parts.append(Lookup(self._ids, inputs["agent"]))
        x = self.mlp.over_parts([*parts, *extra_inputs(inputs, spec, settings).values()], spec.n_agents)
        if settings.core != "none" and not self.cores:
            widths = [x.shape[1]] + [settings.hidden_size] * (settings.core_layers - 1)
            self.cores.extend(
                {"gru": GRU, "lstm": LSTM}[settings.core](w, settings.hidden_size) for w in widths
            )
        return x

    def step(self, inputs: Tensors) -> tuple[Tensor, Tensor]:
        """The head's outputs and the new hidden state."""
        x = self.features(inputs, training=False)
        states = []
        for core, state in zip(self.cores, self._states(inputs.get("memory")), strict=True):
            states.append(core.step(x, state))
            x = states[-1][:, : core.units]
        return self.head(x), tf.concat(states, axis=1) if states else None

    def unroll(
        self, steps: Tensors, memory: Tensor, packing: Packing, training: bool
    ) -> tuple[Tensor, Tensor]:
        """The head's outputs and its inputs, `[R, n, ...]`, for packed steps `[R, n, ...]` of n agents."""
        agents = self._ids.shape[1]
        x = self.features({key: merge_leading(value) for key, value in steps.items()}, training)
        x = tf.reshape(x, [-1, agents, x.shape[1]])
        for core, start in zip(self.cores, self._states(memory), strict=True):
            x = core.unroll(x, start, packing, training)
        outputs = self.head(merge_leading(x))
        return tf.reshape(outputs, [-1, agents, outputs.shape[1]]), x

    def _states(self, memory: Tensor) -> list[Tensor]:
        return list(tf.split(memory, len(self.cores), axis=-1)) if self.cores else []


class TeamNetwork(AgentNetwork):
    """Scores each agent's actions from that agent's own inputs alone.

    `step` and `unroll` compute the same function, one for acting and one for learning. A subclass may give
    a `tower` of its own, with the `step`, `unroll` and `head` of a `Tower`.

    Attributes:
        input_layout: The inputs of `step`, for one agent.
        hidden_size: H, the width of the features that the head reads.
    """

    about = "Each row is one agent at one step. Any number of rows, of any agents, may go in one call."
    meanings = {
        "obs": "The agent's observation: flat, unscaled and padded with zeros. env_spec.parts names its "
        "columns.",
        "obs_image": "An image that the agent sees, as [height, width, channels].",
        "legal": "True for each action that is allowed; the branches' masks side by side.",
        "acting": "Whether it is the agent's turn.",
        "last_actions": "The agent's previous action; -1 at the start of an episode, or if it did not act.",
        "last_controls": "The agent's previous controls; 0 at the start of an episode.",
        "last_reward": "The team's previous reward; 0 at the start of an episode.",
        "agent": "The agent's index in `agents`.",
        "memory": "Zeros at the start of an episode, and then the agent's last `next_memory`.",
        "scores": "Q-values; or a policy's logits, then its means, then its log standard deviations. Not "
        "masked.",
        "actions": "The best legal choice in each discrete branch, counted from 0.",
        "controls": (
            "The likeliest continuous action. For an entry with both bounds, clip it to [-1, 1] and map that "
            "onto them. Any other is in the env's own units: clip it to the bound that it has."
        ),
        "next_memory": "The `memory` of the agent's next step.",
    }

    def __init__(
        self, spec: TeamSpec, config: Config, head: Head, tower: Callable[[], Any] | None = None
    ) -> None:
        super().__init__(spec)
        self._config, self.head, self.groups = config, head, Groups(spec, config.sharing)
        self._build_layers(tower)
        self.log_std = list(head.log_std)

    def _build_layers(self, tower: Callable[[], Any] | None) -> None:
        spec, config = self.spec, self._config
        self.normaliser = Normaliser(column_scalings(spec, config.obs), spec.groups)
        self.towers = [
            tower() if tower else Tower(spec, config, members, self.head.layer())
            for members in self.groups.members
        ]
        states = {"none": 0, "gru": 1, "lstm": 2}[config.core] * config.core_layers
        self.memory_size = states * config.hidden_size
        self.input_layout = self._input_layout()
        example = {key: tf.zeros((1, *shape), dtype) for key, (shape, dtype) in self.input_layout.items()}
        for built in self.towers:
            built.step(example)
        self.hidden_size = self.towers[0].head.kernel.shape[0]

    def facts(self) -> dict[str, Any]:
        """`tied_by` names the setting that fixes the number of agents, or of entities, where one does."""
        has_ids = self._config.agent_id and any(len(members) > 1 for members in self.groups.members)
        agents = "sharing: none" if self._config.sharing == "none" else "agent_id: true" if has_ids else None
        return {"tied_by": {"agents": agents, "entities": "network: default"}}

    def functions(self) -> dict[str, Function]:
        return {"step": Function(self.step, self.input_layout)}

    def decide(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        return self.head.greedy(outputs["scores"], inputs)

    def step(self, inputs: Tensors) -> Tensors:
        """One step for R agents, of any envs: `scores`, the greedy action and the `next_memory`."""
        inputs = self._preprocess(inputs)
        outputs, memory = self.towers[0].step(inputs) if len(self.towers) == 1 else self._step_groups(inputs)
        scores = {"scores": self.head.scores(outputs, inputs)}
        return scores | self.decide(inputs, scores) | ({"next_memory": memory} if self.memory_size else {})

    def unroll(self, batch: Tensors, packing: Packing, training: bool = False) -> Unrolled:
        """Scores and hidden features for every step of a batch that `packing` covers."""
        steps, groups = self.packed_inputs(batch, packing), self.groups
        start, outputs, hidden = self.start_memory(batch, packing), [], []
        for g, tower in enumerate(self.towers):
            memory = groups.take(start, g)
            own = tower.unroll(
                {key: groups.take(x, g) for key, x in steps.items()}, memory, packing, training
            )
            outputs.append(own[0])
            hidden.append(own[1])
        inputs = {key: merge_leading(value) for key, value in steps.items()}
        scores = self.head.scores(merge_leading(groups.join(outputs)), inputs)
        scores = tf.reshape(scores, [-1, self.spec.n_agents, scores.shape[1]])
        return Unrolled(packing.unpack(scores), packing.unpack(groups.join(hidden)))

    def start_memory(self, batch: Tensors, packing: Packing) -> Tensor:
        """`[B, N, M]`: the hidden states before the packed sequences. A dataset's start from zeros."""
        if "memory" in batch:
            return packing.first(batch["memory"])
        return tf.zeros([packing.size, self.spec.n_agents, self.memory_size])

    def packed_inputs(self, batch: Tensors, packing: Packing) -> Tensors:
        """The preprocessed inputs of every agent at every packed step, `[R, N, ...]`."""
        n = self.spec.n_agents
        steps = packed_steps(batch, packing, self.input_layout, n)
        inputs = self._preprocess({key: merge_leading(value) for key, value in steps.items()})
        return {key: tf.reshape(value, [-1, n, *value.shape[1:]]) for key, value in inputs.items()}

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations to the running statistics."""
        if "obs" in batch:
            self.normaliser.observe(*observed(batch, self.spec, self._config))

    def memoryless_features(self, steps: Tensors, group: int) -> Tensor:
        """`[R * n, F]`: what a group's agents make of each of `packed_inputs` alone."""
        own = {key: merge_leading(self.groups.take(x, group)) for key, x in steps.items()}
        return self.towers[group].features(own, training=True)

    def _step_groups(self, inputs: Tensors) -> list[Tensor]:
        # Each tower also gets agent 0, whose result is dropped: some kernels fail on an empty batch.
        group = tf.gather(self.groups.of_agent, inputs["agent"])
        picks = [
            tf.pad(tf.cast(tf.where(group == g)[:, 0], tf.int32), [[1, 0]]) for g in range(len(self.towers))
        ]
        results = [
            tower.step({key: tf.gather(value, chosen) for key, value in inputs.items()})
            for tower, chosen in zip(self.towers, picks, strict=True)
        ]
        back = tf.argsort(tf.concat([chosen[1:] for chosen in picks], 0))
        return [
            None if parts[0] is None else tf.gather(tf.concat([part[1:] for part in parts], 0), back)
            for parts in zip(*results, strict=True)
        ]

    def _preprocess(self, inputs: Tensors) -> Tensors:
        return (
            inputs | {"obs": self.normaliser(inputs["obs"], inputs["agent"])} if "obs" in inputs else inputs
        )

    def _input_layout(self) -> Layout:
        settings = self._config
        optional = {
            "acting": self.spec.turn_based,
            "last_actions": settings.last_action,
            "last_controls": settings.last_action,
            "last_reward": settings.last_reward,
        }
        team = self.spec.observation_layout() | history_layout(self.spec)
        team = select(team, "obs", "legal", *(key for key, wanted in optional.items() if wanted))
        layout = {key: (shape[1:], dtype) for key, (shape, dtype) in team.items()}
        layout["agent"] = ((), np.dtype(np.int32))
        if self.memory_size:
            layout["memory"] = ((self.memory_size,), np.dtype(np.float32))
        return layout


def packed_steps(batch: Tensors, packing: Packing, keys: Iterable[str], n_agents: int) -> Tensors:
    """These arrays of a batch, and the index `agent`, for each agent at each packed step: `[R, N, ...]`."""
    steps = {key: packing.pack(batch[key]) for key in keys if key not in ("agent", "memory")}
    count = tf.shape(next(iter(steps.values())))[0]
    steps["agent"] = tf.tile(tf.range(n_agents)[None], [count, 1])
    if "last_reward" in steps:
        steps["last_reward"] = tf.tile(steps["last_reward"][:, None], [1, n_agents])
    return steps


def head_inputs(steps: Tensors) -> Tensors:
    """What an action head reads of `steps [R, N, ...]`, with a row for each agent."""
    return {key: merge_leading(steps[key]) for key in ("legal", "agent") if key in steps}


def observed(batch: Tensors, spec: TeamSpec, config: Config) -> tuple[Tensor, Tensor]:
    """A batch's observations `[R, N, D]`, and `[R, N]`, true where an agent really saw one."""
    seeing = "acting" if spec.turn_based and config.revision > 1 else "alive"
    present = batch[seeing][:, :-1] & batch["mask"][..., None]
    return merge_leading(batch["obs"][:, :-1]), merge_leading(present)


def extra_inputs(steps: Tensors, spec: TeamSpec, settings: NetworkSettings) -> Tensors:
    """What the config gives an agent beside its observation and its id, as vectors `[..., k]`."""
    extras = {"acting": tf.cast(steps["acting"], tf.float32)[..., None]} if spec.turn_based else {}
    if settings.last_action:
        parts = [tf.one_hot(steps["last_actions"][..., k], size) for k, size in enumerate(spec.action_sizes)]
        extras["last_action"] = tf.concat(parts + ([steps["last_controls"]] if spec.n_controls else []), -1)
    if settings.last_reward:  # squashed, so that its units do not matter
        extras["last_reward"] = tf.tanh(steps["last_reward"])[..., None]
    return extras
