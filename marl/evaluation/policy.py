"""A trained team behind the env's own observations and actions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from marl.errors import InputError
from marl.evaluation.trained import Trained, load_trained
from marl_envs.codec.translator import Codec
from marl_envs.spec import Arrays

_ENV = np.zeros(1, np.intp)


class Policy:
    """Plays one episode at a time, and carries its recurrent state from step to step. See `load_policy`."""

    def __init__(self, trained: Trained, sample: bool = False, seed: int | None = None) -> None:
        self._agent, self._codec = trained.agent(1, sample, seed), Codec(trained.spec)
        self._steps = np.zeros(trained.spec.n_agents, int)  # how many each agent has been through

    @property
    def agents(self) -> tuple[str, ...]:
        """The names of the team's agents."""
        return self._agent.spec.agents

    def reset(self) -> None:
        """Start an episode."""
        self._agent.reset(_ENV)
        self._codec.reset()
        self._steps[:] = 0

    def act(self, observations: Any, infos: Any = None, *, reward: float = 0.0) -> Any:
        """The env's own actions for its own observations.

        Each agent's action depends on its own observations alone, so a dict may hold just one agent. Only
        `muzero` chooses for the whole team, and needs all live agents in one call.
        `infos` is needed where it holds the action masks, and the team's last `reward` by a policy that was
        trained with `last_reward`.
        """
        observation = {key: array[None] for key, array in self._codec.encode(observations, infos).items()}
        present = observation["alive"][0]
        if not self._agent.selector.acts_alone:
            self._check_whole(observations, self._agent.selector.model.facts()["always_present"])
        else:  # an agent that joins late was trained with blank observations until then
            while (behind := present & (self._steps < self._steps[present].max(initial=0))).any():
                self._step(self._codec.blank(1, state=False), behind)
        self._agent.rewarded(_ENV, np.array([reward]))
        chosen = self._agent.actions_in(self._step(observation, present))
        return self._codec.decode({key: array[0] for key, array in chosen.items()})

    def _check_whole(self, observations: Any, needed: list[str]) -> None:
        """An agent that is left out counts as dead, which cannot be meant of one that training never lost."""
        if not isinstance(observations, Mapping) or self._agent.spec.turn_based or len(self.agents) == 1:
            return
        keys = dict(zip(self.agents, self._codec.keys, strict=True))
        if missing := [name for name in needed if keys[name] not in observations]:
            raise InputError(
                f"This policy chooses for the whole team, but the observations lack "
                f"{', '.join(missing)}. Give all of them in one call, with None for an agent that has left."
            )

    def _step(self, observation: Arrays, agents: np.ndarray) -> Arrays:
        """Act, and move on only the state of `agents [N]`: the others may be asked in a call of their own."""
        carried = {key: array for key, array in self._agent.carried.items() if array.ndim > 1}
        before = {key: array[0, ~agents] for key, array in carried.items()}
        chosen = self._agent.act(_ENV, observation)
        for key, array in carried.items():
            array[0, ~agents] = before[key]
        self._steps += agents
        return chosen


def load_policy(
    path: str | Path, *, checkpoint: str = "last", sample: bool = False, seed: int | None = None
) -> Policy:
    """Load the policy of a run folder or an export. An ONNX export needs no TensorFlow.

    Args:
        checkpoint: "last" or "best", for a run folder.
        sample: Draw actions as in training, with random numbers from `seed`, instead of acting greedily.
    """
    return Policy(load_trained(path, checkpoint), sample, seed)
