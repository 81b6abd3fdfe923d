"""The built-in critics. Each gives features, to which its host adds a last layer."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
import tensorflow as tf

from marl.batch import Tensor
from marl.errors import InputError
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


class PooledCritic(Critic):
    """`critic: pooled` values the team from an average over the living agents' features in the actor.

    No weight depends on the team's size. The agents share one value unless their returns differ. Otherwise
    any gap between a dead agent's value and a living one's would count as the effect of its own action.

    Args:
        alone: The share of the run in which that gap is wanted. Each agent is then valued from its own
            features alone, and so learns to stay alive. The team's value takes over in as long again.
    """

    reads = ()
    pools_entities = False
    trains_actor = True

    def __init__(self, spec: NetworkSpec, alone: float = 0.0) -> None:
        if not isinstance(alone, int | float) or not 0 <= alone <= 0.5:
            raise InputError(f"critic_args.alone must be a share of the run from 0 to 0.5, not {alone!r}.")
        super().__init__(spec)
        config = spec.config
        self.alone = alone
        self.embed = MLP([config.hidden_size], config)
        self.mlp = MLP([2 * config.hidden_size], config)
        self.built = True

    def call(self, inputs: CriticInputs) -> Tensor:
        embedded = self.embed(inputs.hidden) * inputs.alive[..., None]
        team = tf.reduce_mean(embedded, axis=-2, keepdims=True)  # the dead count as 0, which tells how many
        together = tf.clip_by_value(inputs.progress / self.alone - 1, 0, 1) if self.alone else 1.0
        if self.spec.config.own_reward:
            return self.mlp.over_parts([inputs.hidden, together * team])
        if self.alone:
            return self.mlp.over_parts([(1 - together) * inputs.hidden, together * team])
        return self.mlp(team)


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
