"""What a network or a critic is built from and called with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from marl.batch import Tensor, Tensors
from marl.networks.graph_inputs import GraphInputs
from marl.networks.scope import Logging
from marl_envs import TeamSpec


@dataclass(frozen=True, kw_only=True)
class NetworkSpec:
    """The sizes that a network or a critic is built for.

    Attributes:
        n_agents: N.
        n_actions: The number of an agent's discrete actions; 0 if it has none.
        obs_size: D, the width of `inputs.obs`.
        parts: The shape of each of `inputs.parts` for one agent. A list of entities has `(K, F)`.
        targets: The lists of entities that have an action for each entity.
        graphs: The names in `inputs.graphs`.
        members: The indices of the agents that share this instance, as the key `sharing` has it.
        team: The `TeamSpec` of the env that it is trained on.
        config: The run's settings, such as `config.hidden_size`.
    """

    n_agents: int
    n_actions: int
    obs_size: int
    parts: dict[str, tuple[int, ...]]
    targets: tuple[str, ...]
    graphs: tuple[str, ...] = ()
    members: tuple[int, ...]
    team: TeamSpec
    config: Any


class NetworkInputs(NamedTuple):
    """What the team knows at some steps. The leading axis "..." counts them, and its size varies."""

    obs: Tensor
    """`[..., N, D]`: the whole preprocessed observation, with any images encoded."""
    parts: Tensors
    """Each named observation, preprocessed, as `[..., N, *shape]`. An absent entity is a row of zeros."""
    extras: Tensors
    """`[..., N, k]` each: `agent_id`, `last_action` and `last_reward` if asked for, and `acting` in turns."""
    alive: Tensor
    """`[..., N]`: 1.0 or 0.0."""
    progress: Tensor
    """A number that runs from 0 to 1 over the run."""
    agent: Tensor
    """`[..., N]`, int32: each agent's index in the team."""
    graphs: dict[str, GraphInputs]
    """Each observed graph. Its nodes are also a list of entities in `parts`, under the same name."""
    neighbours: Tensor
    """`[..., N, N]`: 1.0 in row i for agent i's neighbours. Without the key `neighbours` its width is 0."""


class CriticInputs(NamedTuple):
    """The fields of `NetworkInputs`, and what only training knows."""

    obs: Tensor
    parts: Tensors
    extras: Tensors
    alive: Tensor
    progress: Tensor
    agent: Tensor
    graphs: dict[str, GraphInputs]
    neighbours: Tensor
    state: Tensor
    """`[..., S]`: the env's state, or else the joined observations."""
    hidden: Tensor
    """`[..., N, H]`: the actor's features. No gradient flows into them, unless the critic `trains_actor`."""


class Network(Logging):
    """Maps the team's inputs to features. Further arguments of `__init__` come from `network_args`.

    Attributes:
        communicates: Set it to True if an agent's output reads its teammates' inputs.
        agentwise: Set it to True if `call` takes any agents, in any number, on the axis N. Each group's
            instance then runs on its own members alone, and an export takes one agent in a row.
        pools_entities: Whether all the entities of a list are standardised alike, with zeros for absent
            ones. Otherwise each column of the observation has statistics of its own.
        needs_agent_id: The default of the key `agent_id`. False keeps the weights free of the team's size.
    """

    communicates: ClassVar[bool] = False
    agentwise: ClassVar[bool] = False
    pools_entities: ClassVar[bool] = True
    needs_agent_id: ClassVar[bool] = True

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec

    def call(self, inputs: NetworkInputs) -> Tensor | tuple[Tensor, Tensors | Tensor]:
        """Return each agent's features `[..., N, F]`, to which the algorithm adds its head.

        With them may come a dict of features `[..., N, K, G]` for lists in `spec.targets`. The action that
        targets an entity is then scored from that entity's features. A tensor `[..., N, A]` in the dict's
        place is the scores themselves.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method call(self, inputs).")

    def features(self, inputs: NetworkInputs, training: bool = False) -> Tensor:
        """Return the features of each step alone, for auxiliary tasks. Recurrent layers start from zeros."""
        output = self(inputs, training=training)
        return output[0] if isinstance(output, tuple) else output


class Critic(Logging):
    """Maps what training knows to features. Further arguments of `__init__` come from `critic_args`.

    Attributes:
        reads: Which of "obs" (with its parts) and "state" it reads. The other is not prepared.
        agentwise: As in `Network`. Each group of agents then has an instance of its own.
        pools_entities: As in `Network`. Without it, observations are scaled as the actor's are.
        trains_actor: Whether its loss reaches the actor through `inputs.hidden`.
        takes_joint: Whether an entry of `inputs.extras` may be a `Joint`, which keeps the cost of `coma` and
            `maddpg` linear in N. A subclass does not inherit this, since its `call` may be another.
    """

    reads: ClassVar[tuple[str, ...]] = ("obs", "state")
    agentwise: ClassVar[bool] = False
    pools_entities: ClassVar[bool] = True
    trains_actor: ClassVar[bool] = False
    takes_joint: ClassVar[bool] = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec

    def call(self, inputs: CriticInputs) -> Tensor:
        """Return features `[..., N, F]`, or `[..., 1, F]` for the whole team, to which a head is added."""
        raise NotImplementedError(f"{type(self).__name__} needs a method call(self, inputs).")
