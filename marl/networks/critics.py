"""The built-in critics. Each gives features, to which its host adds a last layer."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.parts import Joint, Lookup
from marl.networks.base import Critic, CriticInputs, NetworkSpec
from marl.networks.layers import MLP


class SharedCritic(Critic):
    """`critic: shared` is a head on the actor's features."""

    reads = ()
    agentwise = True
    pools_entities = False
    trains_actor = True

    def call(self, inputs: CriticInputs) -> Tensor:
        return inputs.hidden


class ObsCritic(Critic):
    """`critic: obs` is dense layers over an agent's observation and its id.

    It also reads a recurrent actor's features, since a value must know what the policy remembers.
    """

    reads: ClassVar[tuple[str, ...]] = ("obs",)
    agentwise = True
    pools_entities = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        config = spec.config
        padded = config.widths + [config.hidden_size] * 2
        self.mlp = MLP(padded[: max(2, len(config.widths))], config)
        self.built = True

    def call(self, inputs: CriticInputs) -> Tensor:
        parts = [inputs.hidden] if self.spec.config.core != "none" else []
        parts.append(inputs.obs if "obs" in self.reads else inputs.state[:, None])
        if self.spec.n_agents > 1:
            parts.append(Lookup(np.eye(self.spec.n_agents, dtype=np.float32), inputs.agent))
        names = ("acting", *self.spec.config.extras)
        parts += [inputs.extras[name] for name in names if name in inputs.extras]
        return self.mlp.over_parts(parts)


class StateCritic(ObsCritic):
    """`critic: state` reads the state in place of the observation."""

    reads = ("state",)


class DenseCritic(Critic):
    """Values each agent's action, by two dense layers over its observation and its `extras`."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.mlp = MLP([spec.config.critic_size] * 2, spec.config)
        self.built = True

    def call(self, inputs: CriticInputs) -> Tensor:
        return self.mlp(tf.concat([inputs.obs, *self.own_vectors(inputs)], axis=-1))

    def own_vectors(self, inputs: CriticInputs, without: str = "") -> list[Tensor]:
        """List a recurrent actor's features and the extras, the action among them, each `[..., N, k]`."""
        remembered = [inputs.hidden] if self.spec.config.core != "none" else []
        return remembered + [x for name, x in sorted(inputs.extras.items()) if name != without]


class JointActionCritic(DenseCritic):
    """Gives one value for the team, from the state and all the agents' actions."""

    takes_joint = True

    def call(self, inputs: CriticInputs) -> Tensor:
        """Give one value or, where the actions are a `Joint`, one for each agent's own action."""
        own = self.own_vectors(inputs, without="agent_id")  # an agent's place says who it is
        joined = [x if isinstance(x, Joint) else tf.reshape(x, [-1, x.shape[1] * x.shape[2]]) for x in own]
        parts = [inputs.state, *joined]
        if any(isinstance(x, Joint) for x in parts):
            return self.mlp.over_parts([x if isinstance(x, Joint) else tf.expand_dims(x, 1) for x in parts])
        return tf.expand_dims(self.mlp(tf.concat(parts, axis=-1)), 1)
