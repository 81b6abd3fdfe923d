"""The agents' network: encoder, dense layers, recurrent core and head, shared as the config says."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors, history_layout
from marl.config.common import NetworkSettings
from marl.kernels.packing import Packing
from marl.networks.cores import GRU, LSTM, Core
from marl.networks.encoders import MLP, Encoder
from marl.networks.normalisers import Normaliser
from marl_envs import TeamSpec
from marl_envs.spec import Layout


class Unrolled(NamedTuple):
    scores: Tensor  # [B, T + 1, N, P]
    hidden: Tensor  # [B, T + 1, N, H]


def sharing_groups(spec: TeamSpec, settings: NetworkSettings) -> np.ndarray:
    """For each agent, the number of the network that it uses."""
    n = spec.n_agents
    return np.array({"all": [0] * n, "groups": spec.groups, "none": range(n)}[settings.sharing], np.int32)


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

    def features(self, rows: Tensors, training: bool) -> Tensor:
        """What the core reads, `[R, F]`."""
        spec, settings = self._spec, self._settings
        parts = [self.encoder(rows, training=training)]
        if settings.agent_id and self._ids.shape[1] > 1:
            parts.append(tf.gather(self._ids, rows["agent"]))
        if spec.turn_based:
            parts.append(tf.cast(rows["acting"], tf.float32)[:, None])
        if settings.last_action:
            parts += [
                tf.one_hot(rows["last_actions"][:, k], size) for k, size in enumerate(spec.action_sizes)
            ]
            parts += [rows["last_controls"]] if spec.n_controls else []
        if settings.last_reward:  # squashed, so that its units do not matter
            parts.append(tf.tanh(rows["last_reward"])[:, None])
        x = self.mlp(tf.concat(parts, axis=1))
        if settings.core != "none" and not self.cores:
            widths = [x.shape[1]] + [settings.hidden_size] * (settings.core_layers - 1)
            self.cores.extend(
                {"gru": GRU, "lstm": LSTM}[settings.core](w, settings.hidden_size) for w in widths
            )
        return x

    def step(self, rows: Tensors) -> tuple[Tensor, Tensor]:
        """The head's outputs and the new memory."""
        x = self.features(rows, training=False)
        states = []
        for core, state in zip(self.cores, self._states(rows.get("memory")), strict=True):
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


def merge_leading(x: Tensor) -> Tensor:
    """`[A, B, ...]` to `[A * B, ...]`."""
    return tf.reshape(x, [-1, *x.shape[2:]])


class TeamNetwork(keras.layers.Layer):
    """Scores each agent's actions from that agent's own inputs alone.

    `step` and `unroll` compute the same function, one for acting and one for learning. A subclass says
    how the head's outputs become scores, and scores a greedy action. It may give a `tower` of its own, with
    the `step`, `unroll` and `head` of a `Tower`.
    """

    def __init__(
        self,
        spec: TeamSpec,
        settings: NetworkSettings,
        outputs: int,
        head_gain: float = 1.0,
        tower: Callable[[], keras.layers.Layer] | None = None,
    ) -> None:
        super().__init__()
        self.spec = spec
        self._groups = sharing_groups(spec, settings)
        self._members = [np.flatnonzero(self._groups == g) for g in range(self._groups.max() + 1)]
        self.memory_size = (
            {"none": 0, "gru": 1, "lstm": 2}[settings.core] * settings.core_layers * settings.hidden_size
        )
        self.input_layout = self._input_layout(settings)
        self.normaliser = Normaliser.for_observations(spec, settings.obs)
        self.towers = [
            tower() if tower else Tower(spec, settings, members, _head(outputs, head_gain))
            for members in self._members
        ]
        self.built = True
        example = {key: tf.zeros((1, *shape), dtype) for key, (shape, dtype) in self.input_layout.items()}
        for built in self.towers:
            built.step(example)
        self.hidden_size = self.towers[0].head.kernel.shape[0]

    def scores(self, outputs: Tensor, rows: Tensors) -> Tensor:
        """The scores `[R, P]`, from the head's outputs and the input rows."""
        raise NotImplementedError

    def greedy(self, scores: Tensor, rows: Tensors) -> Tensors:
        """The best `actions [R, K]` and `controls [R, C]`."""
        raise NotImplementedError

    def step(self, rows: Tensors) -> Tensors:
        """One step for R agents, in plain ops: `scores`, the greedy action and the new `memory`.

        `rows` follows `input_layout`. The rows may be of any agents of any envs.
        """
        rows = self._preprocess(rows)
        if len(self.towers) == 1:
            outputs, memory = self.towers[0].step(rows)
        else:
            # Each tower also gets row 0, whose result is dropped: some kernels fail on an empty batch.
            group = tf.gather(self._groups, rows["agent"])
            picks = [tf.pad(tf.where(group == g)[:, 0], [[1, 0]]) for g in range(len(self.towers))]
            results = [
                tower.step({key: tf.gather(value, chosen) for key, value in rows.items()})
                for tower, chosen in zip(self.towers, picks, strict=True)
            ]
            back = tf.argsort(tf.cast(tf.concat([chosen[1:] for chosen in picks], 0), tf.int32))
            outputs, memory = (
                None if parts[0] is None else tf.gather(tf.concat([part[1:] for part in parts], 0), back)
                for parts in zip(*results, strict=True)
            )
        scores = self.scores(outputs, rows)
        return {
            "scores": scores,
            **self.greedy(scores, rows),
            **({"memory": memory} if self.memory_size else {}),
        }

    def unroll(self, batch: Tensors, packing: Packing, training: bool = False) -> Unrolled:
        """Scores and hidden features for every observed step of a batch."""
        steps = self.packed_inputs(batch, packing)
        memory = packing.first(batch["memory"]) if self.memory_size else None
        if len(self.towers) == 1:
            outputs, hidden = self.towers[0].unroll(steps, memory, packing, training)
        else:
            results = [
                tower.unroll(
                    {key: tf.gather(value, members, axis=1) for key, value in steps.items()},
                    None if memory is None else tf.gather(memory, members, axis=1),
                    packing,
                    training,
                )
                for tower, members in zip(self.towers, self._members, strict=True)
            ]
            back = np.argsort(np.concatenate(self._members))
            outputs, hidden = (
                tf.gather(tf.concat(parts, 1), back, axis=1) for parts in zip(*results, strict=True)
            )
        scores = self.scores(
            merge_leading(outputs), {key: merge_leading(value) for key, value in steps.items()}
        )
        scores = tf.reshape(scores, [-1, self.spec.n_agents, scores.shape[1]])
        return Unrolled(packing.unpack(scores), packing.unpack(hidden))

    def packed_inputs(self, batch: Tensors, packing: Packing) -> Tensors:
        """The preprocessed inputs of every agent at every packed step, `[R, N, ...]`."""
        n = self.spec.n_agents
        steps = {key: packing.pack(batch[key]) for key in self.input_layout if key not in ("agent", "memory")}
        count = tf.shape(next(iter(steps.values())))[0]
        steps["agent"] = tf.tile(tf.range(n)[None], [count, 1])
        if "last_reward" in steps:
            steps["last_reward"] = tf.tile(steps["last_reward"][:, None], [1, n])
        rows = self._preprocess({key: merge_leading(value) for key, value in steps.items()})
        return {key: tf.reshape(value, [-1, n, *value.shape[1:]]) for key, value in rows.items()}

    def observe(self, batch: Tensors) -> None:
        """Add a batch's observations to the running statistics."""
        if "obs" in batch:
            present = batch["alive"][:, :-1] & batch["mask"][..., None]
            self.normaliser.observe(merge_leading(batch["obs"][:, :-1]), merge_leading(present))

    def _preprocess(self, rows: Tensors) -> Tensors:
        return rows | {"obs": self.normaliser(rows["obs"], rows["agent"])} if "obs" in rows else rows

    def _input_layout(self, settings: NetworkSettings) -> Layout:
        """Shape and dtype of each input that this network reads, for one agent."""
        wanted = ["obs", "legal"] + ["acting"] * self.spec.turn_based + ["last_reward"] * settings.last_reward
        wanted += ["last_actions", "last_controls"] * settings.last_action
        team = self.spec.observation_layout() | history_layout(self.spec)
        layout = {
            key: (shape[1:], dtype) for key, (shape, dtype) in team.items() if key.startswith(tuple(wanted))
        }
        layout["agent"] = ((), np.dtype(np.int32))
        if self.memory_size:
            layout["memory"] = ((self.memory_size,), np.dtype(np.float32))
        return layout


def _head(outputs: int, gain: float) -> keras.layers.Layer:
    initializer = keras.initializers.VarianceScaling(gain**2, "fan_in", "uniform")
    return keras.layers.Dense(outputs, kernel_initializer=initializer)
