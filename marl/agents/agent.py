"""A team that acts in a batch of envs. Collection, evaluation and loaded policies all run this code."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from marl.agents.exploration import Explorer
from marl.algorithms.muzero.planner import Planner
from marl.batch import history_layout
from marl.errors import RunError
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, Layout, allocate


class Model(Protocol):
    """`TeamNetwork.step` on NumPy arrays, whatever runs it.

    A model that acts by search is `MuZeroNetwork.initial_inference` instead, and has a `planner`.
    """

    input_layout: Layout

    def __call__(self, rows: Arrays, /) -> Arrays: ...


class TeamAgent:
    """Holds what each env's agents carry from step to step. Without an explorer it is greedy."""

    def __init__(self, model: Model, spec: TeamSpec, num_envs: int, explorer: Explorer | None = None) -> None:
        self.spec, self.explorer, self._model = spec, explorer, model
        self.planner: Planner | None = getattr(model, "planner", None)
        self.carried = allocate(history_layout(spec), num_envs)
        if "memory" in model.input_layout:
            self.carried |= allocate({"memory": model.input_layout["memory"]}, num_envs, spec.n_agents)
        self._agents = np.tile(np.arange(spec.n_agents, dtype=np.int32), num_envs)
        self._action_keys = tuple(spec.action_layout())
        self.reset(np.arange(num_envs))

    def reset(self, rows: np.ndarray) -> None:
        """Forget the episodes that ran in `rows`."""
        for key, array in self.carried.items():
            array[rows] = -1 if key == "last_actions" else 0
        if self.explorer:
            self.explorer.reset(rows)

    def evaluate(self, rows: np.ndarray, observation: Arrays, explorer: Explorer | None = None) -> Arrays:
        """The model's outputs `[R, N, ...]`, or its planner's. Changes nothing but a given `explorer`."""
        if self.planner:
            root = self._model({key: observation[key] for key in self._model.input_layout})
            outputs = self.planner.plan(root, observation["legal"], explorer)
        else:
            outputs = self._each_agent(rows, observation)
        if not np.isfinite(outputs["scores"]).all():
            place = np.argwhere(~np.isfinite(outputs["scores"]))[0, 1]
            agent = "the team" if self.planner else self.spec.agents[place]
            raise RunError(
                f"The network gave NaN or infinite action scores for {agent}. If it was training, it has "
                "diverged: lower `lr`, or scale observations and rewards with `obs.*` and `reward.*`."
            )
        return outputs

    def act(self, rows: np.ndarray, observation: Arrays, step: int = 0) -> Arrays:
        """Actions `[R, N, ...]` for `rows`, and any extras for the learner. `step` drives schedules."""
        outputs = self.evaluate(rows, observation, self.explorer)
        if self.explorer:
            chosen = self.explorer.choose(rows, outputs, observation, step)
        else:
            chosen = {key: outputs[key] for key in self._action_keys}
        if "memory" in outputs:
            self.carried["memory"][rows] = outputs["memory"]
        acting = observation["acting"][..., None]
        for key in self._action_keys:
            self.carried[f"last_{key}"][rows] = np.where(acting, chosen[key], -1 if key == "actions" else 0)
        return chosen

    def actions_in(self, chosen: Arrays) -> Arrays:
        """The part of `act`'s result that the env takes."""
        return {key: chosen[key] for key in self._action_keys}

    def rewarded(self, rows: np.ndarray, reward: np.ndarray) -> None:
        self.carried["last_reward"][rows] = reward

    def state(self) -> dict[str, Any]:
        return {"carried": self.carried, "explorer": self.explorer and self.explorer.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.carried = {key: state["carried"][key].copy() for key in self.carried}
        if self.explorer:
            self.explorer.restore(state["explorer"])

    def _each_agent(self, rows: np.ndarray, observation: Arrays) -> Arrays:
        n = self.spec.n_agents
        inputs = {}
        for key, (shape, _) in self._model.input_layout.items():
            if key == "agent":
                inputs[key] = self._agents[: len(rows) * n]
            elif key == "last_reward":
                inputs[key] = self.carried[key][rows].repeat(n)
            else:
                array = self.carried[key][rows] if key in self.carried else observation[key]
                inputs[key] = array.reshape(-1, *shape)
        return {k: v.reshape(len(rows), n, -1) for k, v in self._model(inputs).items()}
