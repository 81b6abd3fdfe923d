"""From a team's arrays to the inputs of a network or a critic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from marl.batch import EXTRA, Tensor, Tensors, extra_fields, history_layout, presence_key, select
from marl.config.common import Config
from marl.kernels.backend import packing_of
from marl.networks.base import CriticInputs, NetworkInputs, NetworkSpec
from marl.networks.encoders import Encoder
from marl.networks.graph_inputs import graph_inputs
from marl.networks.groups import merge_leading, sizes, split_leading
from marl.networks.normalisers import STATISTIC, EntityNormaliser, Moments, Normaliser, column_scalings
from marl_envs import Part, TeamSpec
from marl_envs.codec.graphs import EDGES, LINKS
from marl_envs.codec.resize import common_parts, entity_counts
from marl_envs.parts import OTHER, graphs_of, segments
from marl_envs.spec import Layout

Counts = Mapping[str, Any]  # the number of entities in each list, as an integer or a tensor


class ObservationScaler(keras.layers.Layer):
    """Preprocesses the team's observations as the key `obs` says, and keeps the running statistics for that.

    Args:
        pools_entities: Treat each named part on its own, so that the number of entities may change.

    Attributes:
        counts: The numbers of entities in the env that it was built for.
    """

    def __init__(self, spec: TeamSpec, config: Config, pools_entities: bool) -> None:
        super().__init__()
        self.counts = entity_counts(spec)
        self._pools_entities = pools_entities
        whole = (Part(OTHER, 0, "obs", 0, spec.obs_size),) if spec.obs_size else ()
        self._scaled_apart = tuple(segments(spec)) if pools_entities else whole
        scalings = column_scalings(spec, config.obs)
        self.normalisers = [
            EntityNormaliser(scalings[0][part.start], part.shape[1])
            if self._is_list(part)
            else Normaliser([agent[part.start : part.stop] for agent in scalings], spec.groups)
            for part in self._scaled_apart
        ]
        self.built = True

    def scaled(self, obs: Tensor, agent: Tensor, counts: Counts) -> Tensors:
        """Preprocess `obs [R, N, D]`, which the agents with the indices `agent [R, N]` saw.

        Returns:
            The whole as `obs`, and any parts that are scaled apart. A network that reads only the parts
            then spends no time on joining and splitting them.
        """
        parts = {}
        columns = []
        split = self._split(obs, self._scaled_apart, counts)
        for i, ((part, x), normaliser) in enumerate(zip(split, self.normalisers, strict=True)):
            if self._is_list(part):
                y = normaliser(x)
                columns.append(tf.reshape(y, [*sizes(x)[:2], counts[part.name] * part.shape[1]]))
            else:
                y = split_leading(normaliser(merge_leading(x), tf.reshape(agent, [-1])), x)
                columns.append(y)
            parts[f"scaled_part{i}"] = y
        return {"obs": tf.concat(columns, axis=-1)} | (parts if self._pools_entities else {})

    def observe(self, batch: Tensors) -> None:
        """Add what the agents really saw in a batch to the running statistics."""
        if "obs" in batch:
            steps = tf.where(batch["mask"])
            obs = tf.gather_nd(batch["obs"], steps)
            present = tf.gather_nd(batch["acting"], steps)
            pieces = self._split(obs, self._scaled_apart, self.counts)
            for (_, x), normaliser in zip(pieces, self.normalisers, strict=True):
                normaliser.observe(x, present)

    def _is_list(self, part: Part) -> bool:
        return len(part.shape) == 2 and part.name in self.counts

    def _split(self, obs: Tensor, parts: Sequence[Part], counts: Counts) -> Iterator[tuple[Part, Tensor]]:
        """Yield each observation field with its columns of `obs [R, N, D]`; entities as `[R, N, K, F]`."""
        start = 0
        for part in parts:
            shape = [counts[part.name], part.shape[1]] if self._is_list(part) else [part.stop - part.start]
            stop = start + math.prod(shape)
            columns = obs if len(parts) == 1 else obs[..., start:stop]
            yield part, tf.reshape(columns, [*sizes(obs)[:2], *shape]) if self._is_list(part) else columns
            start = stop


class TeamInputs(ObservationScaler):
    """Turns the team's arrays into `NetworkInputs`."""

    def __init__(self, spec: TeamSpec, config: Config, pools_entities: bool) -> None:
        super().__init__(spec, config, pools_entities)
        self._spec = spec
        self._config = config
        self._parts = tuple(segments(spec))
        self._graphs = tuple(graphs_of(spec))
        self.reward_moments = Moments([], STATISTIC)

    def preprocessed(self, steps: Tensors, counts: Counts) -> Tensors:
        """Preprocess `obs` and `last_reward` in `steps [R, N, ...]`."""
        steps = dict(steps)
        if self._graphs:
            steps["unscaled"] = steps["obs"]  # which says what nodes and edges there are
        if "obs" in steps:
            steps |= self.scaled(steps["obs"], steps["agent"], counts)
        if self._config.last_reward:
            mean = tf.cast(self.reward_moments.mean, tf.float32)
            std = tf.cast(self.reward_moments.std(), tf.float32)
            steps["last_reward"] = tf.tanh((steps["last_reward"] - mean) / std)
        return steps

    def named(
        self, steps: Tensors, counts: Counts, encoder: Encoder | None, progress: Tensor, training: bool
    ) -> NetworkInputs:
        """Return the inputs of a network, from steps that have been `preprocessed`."""
        agent = steps["agent"]
        alive = tf.cast(steps["alive"], tf.float32) if "alive" in steps else tf.ones_like(agent, tf.float32)
        obs = steps.get("obs", alive[..., None][..., :0])
        if encoder is not None:
            rows = {key: merge_leading(x) for key, x in select(steps, "obs").items()}
            obs = split_leading(encoder(rows, training=training), agent)
        parts = self._named_parts(steps, counts)
        graphs = {}
        for name in self._graphs if "obs" in steps else ():
            unscaled = {part.name: x for part, x in self._split(steps["unscaled"], self._parts, counts)}
            lists = [unscaled[name + suffix] for suffix in ("", EDGES, LINKS)]
            graphs[name] = graph_inputs(parts[name], parts.pop(name + EDGES), lists)
            del parts[name + LINKS]
        neighbours = tf.cast(steps.get("neighbours", alive[..., None][..., :0]), tf.float32)
        return NetworkInputs(obs, parts, self._extras(steps), alive, progress, agent, graphs, neighbours)

    def describe(self, inputs: NetworkInputs | CriticInputs, members: Iterable[int]) -> NetworkSpec:
        """Return the spec of a network that these `members` share, and that will get inputs like these."""
        parts = {name: tuple(x.shape[2:]) for name, x in inputs.parts.items()}
        targets = tuple(part.name for part in self._parts if part.first_action is not None and parts)
        more_actions = sum(parts[name][0] - self.counts[name] for name in targets)
        choices = self._spec.action_sizes
        return NetworkSpec(
            n_agents=inputs.alive.shape[1],
            n_actions=math.prod(choices) + more_actions if choices else 0,
            obs_size=inputs.obs.shape[2],
            parts=parts,
            targets=targets,
            graphs=tuple(inputs.graphs),
            members=tuple(map(int, members)),
            team=self._spec,
            config=self._config,
        )

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations and rewards to the running statistics."""
        if self._config.last_reward:
            self.reward_moments.update(tf.reshape(batch["reward"], [-1]), tf.reshape(batch["mask"], [-1]))
        super().observe(batch)

    def _named_parts(self, steps: Tensors, counts: Counts) -> Tensors:
        parts: Tensors = {}
        for i, (part, x) in enumerate(
            self._split(steps["obs"], self._parts, counts) if "obs" in steps else ()
        ):
            x = steps.get(f"scaled_part{i}", x)
            if part.name in parts:
                x = tf.concat([parts[part.name], x], axis=-1)
            elif len(part.shape) > 2:
                x = tf.reshape(x, [*sizes(x)[:2], *part.shape])
            parts[part.name] = x
        for i, image in enumerate(self._spec.obs_images):
            if f"obs_image{i}" in steps:
                parts[image.name] = tf.cast(steps[f"obs_image{i}"], tf.float32) * (1 / image.high)
        return parts

    def _extras(self, steps: Tensors) -> Tensors:
        """Return what the settings and the actor add to an agent's observation, as vectors `[R, N, k]`."""
        spec = self._spec
        extras = {}
        if self._config.agent_id and spec.n_agents > 1:
            extras["agent_id"] = tf.one_hot(steps["agent"], spec.n_agents)
        if spec.advised:
            extras["advice"] = steps["advice"]
        if spec.turn_based:
            extras["acting"] = tf.cast(steps["acting"], tf.float32)[..., None]
        if self._config.last_action:
            choices = [tf.one_hot(steps["last_actions"][..., k], n) for k, n in enumerate(spec.action_sizes)]
            controls = [steps["last_controls"]] if spec.n_controls else []
            extras["last_action"] = tf.concat(choices + controls, axis=-1)
        if self._config.last_reward:
            extras["last_reward"] = steps["last_reward"][..., None]
        return extras | {name: steps[EXTRA + name] for name in self._config.extras}


def obs_encoder(spec: TeamSpec, config: Config) -> Encoder | None:
    """Make the layer that turns images into features, or the user's `encoder`, if there is need of one."""
    return Encoder("obs", spec.obs_images, config) if spec.obs_images or config.encoder else None


def agent_layout(spec: TeamSpec, config: Config, memory_size: int) -> Layout:
    """Declare what one agent is given at a step."""
    wanted = {
        "acting": spec.turn_based,
        "last_actions": config.last_action,
        "last_controls": config.last_action,
        "last_reward": config.last_reward,
    }
    team = spec.observation_layout() | history_layout(spec)
    team = select(team, "obs", "legal", "advice", *(key for key in wanted if wanted[key]))
    team |= extra_fields(spec, config.extras)
    layout = {key: (shape[1:], dtype) for key, (shape, dtype) in team.items()}
    layout["agent"] = ((), np.dtype(np.int32))
    if memory_size:
        layout["memory"] = ((memory_size,), np.dtype(np.float32))
    return layout


def targeted_lists(spec: TeamSpec) -> list[Part]:
    """Return the lists of entities that actions target, in the order of those actions."""
    targeted = [part for part in common_parts(spec) if part.first_action is not None]
    return sorted(targeted, key=lambda part: part.first_action or 0)


def packed_steps(batch: Tensors, keys: Iterable[str], spec: TeamSpec, agents: Tensor = None) -> Tensors:
    """Pack these fields of a batch, and the index `agent`, into an entry for each step and agent.

    `agents` holds the indices of the batch's agents, where those are not the whole team.
    """
    agents = np.arange(spec.n_agents) if agents is None else agents
    packing = packing_of(batch)
    steps = {key: packing.pack(batch[key]) for key in keys if key not in ("agent", "memory", "alive")}
    steps["alive"] = packing.pack(batch[presence_key(spec)])
    steps["agent"] = tf.tile(agents[None].astype(np.int32), [tf.shape(steps["alive"])[0], 1])
    if "last_reward" in steps:
        steps["last_reward"] = tf.tile(steps["last_reward"][:, None], [1, len(agents)])
    return steps
