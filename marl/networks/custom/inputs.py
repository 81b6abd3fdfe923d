"""From a team's arrays to the inputs of a user's network or critic."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors, select
from marl.config.common import Config
from marl.networks.custom.public import NetworkInputs, NetworkSpec
from marl.networks.encoders import Encoder
from marl.networks.groups import merge_leading, sizes, split_leading
from marl.networks.normalisers import EntityNormaliser, Normaliser, column_scalings
from marl.networks.team import extra_inputs, observed
from marl_envs import Part, TeamSpec
from marl_envs.codec.resize import common_parts, entity_counts

OTHER = "other"  # the part that joins the columns which no name covers for all agents

Counts = Mapping[str, Any]  # the number of entities in each list, as an integer or a tensor


class TeamInputs(keras.layers.Layer):
    """Preprocesses each named part of the observation on its own, so the number of entities may change.

    Attributes:
        counts: The numbers of entities in the env that it was built for.
    """

    def __init__(self, spec: TeamSpec, config: Config) -> None:
        super().__init__()
        self._spec, self._config, self.counts = spec, config, entity_counts(spec)
        self._segments = tuple(_segments(spec))
        scalings = column_scalings(spec, config.obs)
        self.normalisers = [
            EntityNormaliser(scalings[0][part.start], part.shape[1])
            if part.name in self.counts
            else Normaliser([agent[part.start : part.stop] for agent in scalings], spec.groups)
            for part in self._segments
        ]
        self.encoder = Encoder("obs", spec.obs_images, config) if spec.obs_images or config.encoder else None
        self.built = True

    def scaled(self, steps: Tensors, counts: Counts) -> Tensors:
        """`steps [R, N, ...]`, with `obs` preprocessed."""
        if "obs" not in steps:
            return steps
        pieces, agents = [], merge_leading(steps["agent"])
        for (part, x), normaliser in zip(self._split(steps["obs"], counts), self.normalisers, strict=True):
            if part.name in counts:
                pieces.append(tf.reshape(normaliser(x), [*sizes(x)[:2], counts[part.name] * part.shape[1]]))
            else:
                pieces.append(split_leading(normaliser(merge_leading(x), agents), x))
        return steps | {"obs": tf.concat(pieces, axis=-1)}

    def named(self, steps: Tensors, counts: Counts, progress: Tensor, training: bool) -> NetworkInputs:
        """The inputs of a network, from steps that have been `scaled`."""
        spec, config, alive = self._spec, self._config, tf.cast(steps["alive"], tf.float32)
        parts: Tensors = {}
        for part, x in self._split(steps["obs"], counts) if "obs" in steps else ():
            if part.name in parts:
                x = tf.concat([parts[part.name], x], axis=-1)
            elif len(part.shape) > 2:
                x = tf.reshape(x, [*sizes(x)[:2], *part.shape])
            parts[part.name] = x
        for i, image in enumerate(spec.obs_images):
            parts[image.name] = tf.cast(steps[f"obs_image{i}"], tf.float32) * (1 / image.high)
        obs = steps.get("obs")
        if self.encoder is not None:
            rows = {key: merge_leading(x) for key, x in select(steps, "obs").items()}
            obs = split_leading(self.encoder(rows, training=training), alive)
        has_ids = config.agent_id and spec.n_agents > 1
        ids = {"agent_id": tf.one_hot(steps["agent"], spec.n_agents)} if has_ids else {}
        return NetworkInputs(obs, parts, ids | extra_inputs(steps, spec, config), alive, progress)

    def describe(self, inputs: NetworkInputs) -> NetworkSpec:
        """The spec of a network that will get inputs like these."""
        spec, parts = self._spec, {name: tuple(x.shape[2:]) for name, x in inputs.parts.items()}
        targets = tuple(part.name for part in self._segments if part.first_action is not None)
        more_actions = sum(parts[name][0] - self.counts[name] for name in targets)
        return NetworkSpec(
            n_agents=inputs.alive.shape[1],
            n_actions=math.prod(spec.action_sizes) + more_actions if spec.action_sizes else 0,
            obs_size=inputs.obs.shape[2],
            parts=parts,
            targets=targets,
            config=self._config,
        )

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations to the running statistics."""
        if "obs" in batch:
            obs, present = observed(batch, self._spec, self._config)
            for (_, x), normaliser in zip(self._split(obs, self.counts), self.normalisers, strict=True):
                normaliser.observe(x, present)

    def _split(self, obs: Tensor, counts: Counts) -> Iterator[tuple[Part, Tensor]]:
        """Each segment with its columns of `obs [R, N, D]`, as `[R, N, K, F]` for entities."""
        start = 0
        for part in self._segments:
            shape = [counts[part.name], part.shape[1]] if part.name in counts else [part.stop - part.start]
            stop = start + math.prod(shape)
            yield part, tf.reshape(obs[..., start:stop], [*sizes(obs)[:2], *shape])
            start = stop


def _segments(spec: TeamSpec) -> Iterator[Part]:
    """The parts that all agents have, and whatever lies between them."""
    start = 0
    for part in common_parts(spec):
        if part.start > start:
            yield Part(OTHER, 0, "obs", start, part.start)
        if part.stop > part.start >= start:
            yield part
        start = max(start, part.stop)
    if spec.obs_size > start:
        yield Part(OTHER, 0, "obs", start, spec.obs_size)
