"""Feed a mixer from an unrolled Q network."""

from __future__ import annotations

import copy
from typing import Any

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.common import Config
from marl.errors import InputError
from marl.kernels.packing import Packing
from marl.mixers import Mixer, MixerInputs, MixerSpec
from marl.mixers._faults import constraint_fault, output_fault
from marl.networks import scope
from marl.networks.state import StateEncoder
from marl.networks.team import TeamNetwork
from marl.ops.choices import best_legal, pick
from marl.parts import MIXERS, cause


class TeamValues:
    """One copy's values for a batch, at each of the t steps of `packing`: T, or T + 1 with the final one.

    Attributes:
        q: `[B, t, N, A]`, each agent's value of each action.
        hidden: `[B, t, N, H]`, the features that `q` is computed from.
        taken: `[B, T, N]`, the actions in the batch.
    """

    def __init__(self, networks: dict[str, Any], batch: Tensors, packing: Packing, training: bool) -> None:
        agent = networks["agent"]
        self.q, self.hidden = agent.unroll(batch, packing, training)
        self._legal = agent.head.flat.legal(batch["legal"][:, : packing.steps])
        self.taken = agent.head.flat.index(batch["actions"])
        self._batch, self._mixer, self._training = batch, networks.get("mixer"), training
        self._state: Tensor = networks["state"](batch, packing=packing) if "state" in networks else None
        self._networks, self._packing = networks, packing

    @property
    def legal(self) -> Tensor:
        """`[B, t, N, A]`, true for the allowed actions. On padding all are, so a maximum is finite."""
        return self._legal | ~tf.reduce_any(self._legal, axis=-1, keepdims=True)

    def through(self, mixer: str, agent: str | None = None) -> TeamValues:
        """The same view through another of the copy's mixers and, if one is named, agent networks."""
        view = copy.copy(self)
        view._mixer = self._networks[mixer]
        if agent:
            view.q, view.hidden = self._networks[agent].unroll(self._batch, self._packing, self._training)
        return view

    def greedy(self) -> Tensor:
        """`[B, t, N]`: each agent's best legal action."""
        return best_legal(self.q, self._legal)

    def value(self, actions: Tensor) -> Tensor:
        """The team's value `[B, t, 1]` of `actions [B, t, N]` or, without a mixer, each agent's `[B, t, N]`.

        The actions may cover T steps or T + 1.
        """
        if self._mixer is None:
            return pick(self.q[:, : tf.shape(actions)[1]], actions)
        inputs = self._inputs(actions)
        with scope.counting((lambda: inputs.mask) if self._training else None):
            return self._mixer(inputs, training=self._training)[..., None]

    def _inputs(self, actions: Tensor) -> MixerInputs:
        steps, real = tf.shape(actions)[1], self._batch["mask"]
        # With T + 1 steps, the observation that follows each sequence's last step is real too.
        lengths = tf.reduce_sum(tf.cast(real, tf.int32), axis=1) + steps - tf.shape(real)[1]
        mask = tf.range(steps) < lengths[:, None]
        alive, q = tf.cast(self._batch["alive"][:, :steps], tf.float32), self.q[:, :steps]
        return MixerInputs(
            chosen_q=pick(q, actions) * alive,
            q=q * alive[..., None],
            actions=actions,
            legal=self._legal[:, :steps] | ~mask[..., None, None],
            alive=alive,
            hidden=self.hidden[:, :steps],
            state=self._state[:, :steps],
            mask=tf.cast(mask, tf.float32),
        )


def q_networks(config: Config, agent: TeamNetwork) -> dict[str, Any]:
    """The agents' network and, where the config has a mixer, the mixer and the encoder of its state."""
    if config.mixer is None:
        return {"agent": agent}
    state = StateEncoder(agent.spec, config)
    return {"agent": agent, "state": state, "mixer": built_mixer(config, mixer_spec(agent, state))}


def mixer_spec(agent: Any, state: StateEncoder) -> MixerSpec:
    """The sizes of what a mixer gets from these networks."""
    n_agents, n_actions = agent.spec.n_agents, agent.head.flat.size
    return MixerSpec(
        n_agents=n_agents, n_actions=n_actions, state_size=state.size, hidden_size=agent.hidden_size
    )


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


def built_mixer(config: Config, spec: MixerSpec) -> Mixer:
    """The config's mixer, called once to build it. One that fails or would train wrongly is refused."""
    name = config.mixer or ""
    mixer: Mixer = MIXERS.build(name, spec, config.mixer_args)
    try:
        total = mixer(blank_inputs(mixer.spec, 2, 3))
    except Exception as error:
        raise InputError(
            f"The mixer {name} fails when it is called: {cause(error, type(mixer))}\n"
            f"`marl-run check-mixer {name}` tries it alone."
        ) from error
    if fault := output_fault(total, (2, 3)) or constraint_fault(mixer):
        raise InputError(f"The mixer {name} cannot be trained. {fault}")
    return mixer
