"""The acting protocol: all that collection, evaluation, `Policy` and exports know of an algorithm."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from marl.agents.exploration import Explorer
from marl.errors import RunError
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, Layout

if TYPE_CHECKING:
    from marl.config.common import Config


class Model(Protocol):
    """The functions of an `AgentNetwork` on NumPy arrays, whether TensorFlow or an export runs them.

    Attributes:
        layouts: The inputs of each function, by its name.
    """

    layouts: dict[str, Layout]

    def call(self, function: str, inputs: Arrays) -> Arrays: ...

    def facts(self) -> dict[str, Any]: ...

    def resized(self, n_agents: int, entities: Mapping[str, int]) -> Model: ...


class ActionSelector:
    """Chooses a team's actions with a model. Without an `explorer` it is greedy.

    Attributes:
        acts_alone: Whether an agent's action depends on that agent's own inputs alone.
        memory_size: The width of the hidden state that each agent carries from step to step.
    """

    acts_alone = True
    memory_size = 0

    def __init__(
        self, model: Model, spec: TeamSpec, config: Config | None = None, explorer: Explorer | None = None
    ) -> None:
        self.model = model
        self.spec = spec
        self.explorer = explorer

    @classmethod
    def records(cls, spec: TeamSpec) -> Layout:
        """Declare the arrays that `select` gives for the learner when it explores, for one env.

        Each becomes a field `[B, T, ...]` of the batch.
        """
        return {}

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        """Choose for the envs with the indices `envs [E]`. The run's `step` drives the schedules.

        `inputs` holds the observation `[E, N, ...]`, the last action and reward, and the hidden state
        `memory`. The result holds the `actions` and `controls` `[E, N, ...]`, the new `memory`, and any
        extras, which are stored for the learner.
        """
        raise NotImplementedError

    def state(self) -> Any:
        """Return the state of its random numbers, for a checkpoint."""
        return self.explorer and self.explorer.state()

    def restore(self, state: Any) -> None:
        if self.explorer:
            self.explorer.restore(state)


def diverged(whom: str) -> RunError:
    """Make the error for scores that are not finite."""
    return RunError(
        f"The network gave NaN or infinite action scores for {whom}. If it was training, it has "
        "diverged: lower `lr`, or scale observations and rewards with `obs.*` and `reward.*`."
    )
