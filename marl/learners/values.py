"""The agents' Q-values over a batch, and the team's value of a joint action."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.common import Config
from marl.mixers.base import MixerInputs, MixerSpec
from marl.mixers.building import build_mixer
from marl.networks import scope
from marl.networks.state import StateEncoder
from marl.ops.choices import best_legal, pick


class TeamValues:
    """One copy's values at each of a batch's t observations: T + 1, or T in a view without the final one.

    Args:
        networks: The online networks or the target ones.
        agent: The name among them of the network that gives the agents' values.
        mixer: The name of their mixer, if there is one.

    Attributes:
        q: `[B, t, N, A]`, each agent's value of each action.
        hidden: `[B, t, N, H]`, the features that `q` is computed from.
        taken: `[B, T, N]`, the actions in the batch.
    """

    def __init__(
        self,
        networks: dict[str, Any],
        batch: Tensors,
        training: bool,
        agent: str = "agent",
        mixer: str = "mixer",
    ) -> None:
        self.q, self.hidden = networks[agent].unroll(batch, training)
        joint = networks[agent].head.flat  # numbers the combinations of an agent's discrete branches
        self.taken = joint.index(batch["actions"])
        self._legal = joint.legal(batch["legal"])
        self._mixer = networks.get(mixer)
        self._state_encoder: Any = networks.get("state")
        self._batch = batch
        self._training = training

    @property
    def legal(self) -> Tensor:
        """`[B, t, N, A]`, true for the allowed actions. On padding all are, so a maximum is finite."""
        return self._legal | ~tf.reduce_any(self._legal, axis=-1, keepdims=True)

    def greedy(self) -> Tensor:
        """Give `[B, t, N]`: each agent's best legal action."""
        return best_legal(self.q, self._legal)

    def value(self, actions: Tensor) -> Tensor:
        """Give the team's value `[B, t, 1]` of `actions [B, t, N]` or, without a mixer, each agent's.

        The actions may cover T steps or T + 1.
        """
        if self._mixer is None:
            return pick(_as_long_as(self.q, actions), actions)
        inputs = self._mixer_inputs(actions)
        with scope.counting((lambda: inputs.mask) if self._training else None):
            return self._mixer(inputs, training=self._training)[..., None]

    def traced(self) -> Tensors:
        """Give the `values` of the actions taken and, with a mixer, the `team_value` and agents' `credit`."""
        values = {"values": pick(_as_long_as(self.q, self.taken), self.taken)}
        if self._mixer is None:
            return values
        with tf.GradientTape() as tape:
            tape.watch(self.q)
            total = self.value(self.taken)
        slopes = _as_long_as(tape.gradient(total, self.q, unconnected_gradients="zero"), self.taken)
        return values | {"team_value": total[..., 0], "credit": pick(slopes, self.taken)}

    def _mixer_inputs(self, actions: Tensor) -> MixerInputs:
        steps = tf.shape(actions)[1]
        real = self._batch["mask"]
        # With T + 1 steps, the observation that follows each sequence's last step is real too.
        lengths = tf.reduce_sum(tf.cast(real, tf.int32), axis=1) + steps - tf.shape(real)[1]
        mask = tf.range(steps) < lengths[:, None]
        alive = tf.cast(_as_long_as(self._batch["alive"], actions), tf.float32)
        q = _as_long_as(self.q, actions)
        return MixerInputs(
            chosen_q=pick(q, actions) * alive,
            q=q * alive[..., None],
            actions=actions,
            legal=_as_long_as(self._legal, actions) | ~mask[..., None, None],
            alive=alive,
            hidden=_as_long_as(self.hidden, actions),
            state=_as_long_as(self._state_encoder.encode(self._batch), actions),
            mask=tf.cast(mask, tf.float32),
        )


def q_networks(config: Config, agent: Any) -> dict[str, Any]:
    """Give the agents' network and, where the config has a mixer, that and the encoder of its state."""
    if config.mixer is None:
        return {"agent": agent}
    state = StateEncoder(agent.spec, config)
    spec = MixerSpec(
        n_agents=agent.spec.n_agents,
        n_actions=agent.head.flat.size,
        state_size=state.size,
        hidden_size=agent.hidden_size,
    )
    return {"agent": agent, "state": state, "mixer": build_mixer(config.mixer, spec, config.mixer_args)}


def _as_long_as(x: Tensor, actions: Tensor) -> Tensor:
    if actions.shape[1] is not None and x.shape[1] == actions.shape[1]:
        return x
    return x[:, : actions.shape[1] or tf.shape(actions)[1]]
