"""Feed a mixer from an unrolled Q network."""

from __future__ import annotations

import copy
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.common import Config
from marl.errors import InputError
from marl.kernels.packing import Packing
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.mixers._faults import cause, constraint_fault, output_fault
from marl.mixers._registry import build_mixer
from marl.networks.heads import QNetwork
from marl.networks.state import StateEncoder
from marl.ops.choices import best_legal, pick
from marl_envs import TeamSpec


class TeamValues:
    """One copy's view of a batch, at each of the T or T + 1 steps of `packing`.

    `networks` holds "agent" and, for `inputs`, "state".
    """

    def __init__(self, networks: dict[str, Any], batch: Tensors, packing: Packing, training: bool) -> None:
        agent: QNetwork = networks["agent"]
        self.q, self.hidden = agent.unroll(batch, packing, training)
        self.legal = agent.flat.legal(batch["legal"][:, : packing.steps])
        self.taken = agent.flat.index(batch["actions"])
        self._batch, self._mixer, self._training = batch, networks.get("mixer"), training
        self._state: Tensor = networks["state"](batch, packing=packing) if "state" in networks else None
        self._mask = tf.cast(packing.present(), tf.float32)
        self._networks, self._packing = networks, packing

    def through(self, mixer: str, agent: str | None = None) -> TeamValues:
        """The same view through another of the copy's mixers and, if one is named, agent networks."""
        view = copy.copy(self)
        view._mixer = self._networks[mixer]
        if agent:
            view.q, view.hidden = self._networks[agent].unroll(self._batch, self._packing, self._training)
        return view

    def greedy(self) -> Tensor:
        return best_legal(self.q, self.legal)

    def inputs(self, actions: Tensor) -> MixerInputs:
        """What a mixer gets for `actions [B, t, N]`, which cover the first t steps."""
        steps = tf.shape(actions)[1]
        alive = tf.cast(self._batch["alive"][:, :steps], tf.float32)
        q, mask = self.q[:, :steps], self._mask[:, :steps]
        if actions is self.taken:
            mask = tf.cast(self._batch["mask"], tf.float32)
        return MixerInputs(
            chosen_q=pick(q, actions) * alive,
            q=q * alive[..., None],
            actions=actions,
            legal=self.legal[:, :steps] | (mask == 0)[..., None, None],
            alive=alive,
            hidden=self.hidden[:, :steps],
            state=self._state[:, :steps],
            mask=mask,
        )

    def value(self, actions: Tensor) -> Tensor:
        """The team's value `[B, t, 1]` or, without a mixer, each agent's `[B, t, N]`."""
        if self._mixer is None:
            return pick(self.q[:, : tf.shape(actions)[1]], actions)
        return self._mixer(self.inputs(actions), training=self._training)[..., None]


def q_networks(config: Config, spec: TeamSpec, agent: QNetwork) -> dict[str, keras.layers.Layer]:
    """The agent and, where the config has a mixer, the mixer and the encoder of its state."""
    name = getattr(config, "mixer", None)
    if name is None:
        return {"agent": agent}
    state = StateEncoder(spec, config)
    mixer = build_mixer(name, mixer_spec(agent, state), getattr(config, "mixer_args", {}))
    _try_out(mixer, name)
    return {"agent": agent, "state": state, "mixer": mixer}


def mixer_spec(agent: QNetwork, state: StateEncoder) -> MixerSpec:
    return MixerSpec(
        n_agents=agent.spec.n_agents,
        n_actions=agent.flat.size,
        state_size=state.size,
        hidden_size=agent.hidden_size,
    )


class DenseStack(keras.layers.Layer):
    """Dense layers over rows `[R, D]`, with ReLU between them."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.dense = [keras.layers.Dense(width, activation="relu") for width in widths[:-1]]
        self.dense.append(keras.layers.Dense(widths[-1]))
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        for dense in self.dense:
            x = dense(x)
        return x


def blank_inputs(spec: MixerSpec, *leading: int) -> MixerInputs:
    """Zero values, with every agent alive and every action legal."""
    n, a = spec.n_agents, spec.n_actions
    return MixerInputs(
        chosen_q=tf.zeros((*leading, n)),
        q=tf.zeros((*leading, n, a)),
        actions=tf.zeros((*leading, n), tf.int32),
        legal=tf.ones((*leading, n, a), tf.bool),
        alive=tf.ones((*leading, n)),
        hidden=tf.zeros((*leading, n, spec.hidden_size)),
        state=tf.zeros((*leading, spec.state_size)),
        mask=tf.ones(leading),
    )


def _try_out(mixer: Mixer, name: str) -> None:
    """Call a mixer once, which builds it, and refuse one that fails or would train wrongly."""
    try:
        total = mixer(blank_inputs(mixer.spec, 2, 3))
    except Exception as error:
        raise InputError(
            f"The mixer {name} fails when it is called: {cause(error, type(mixer))}\n"
            f"`marl-run check-mixer {name}` tries it alone."
        ) from error
    if fault := output_fault(total, (2, 3)) or constraint_fault(mixer):
        raise InputError(f"The mixer {name} cannot be trained. {fault}")
