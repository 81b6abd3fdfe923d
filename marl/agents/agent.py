"""A team that acts in a batch of envs. Collection, evaluation and loaded policies all run this code."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl.agents import contract
from marl.agents.actor import Actor, is_users
from marl.batch import EXTRA, history_layout
from marl_envs.spec import Arrays, allocate, as_slice

DRAWS = 256  # Outside training an episode begins with one of so many draws, which an export can hold.
_APART = 0xAC7  # sets the actor's random numbers apart from those of an env with the same seed


class TeamAgent:
    """Keeps each env's per-agent state between steps, and calls `actor` to choose the actions.

    Args:
        rng: The random numbers of the actor's `begin` and `advance`.

    Attributes:
        carried: The last action and reward, any hidden state, and the actor's kept arrays, of every env.
        kept: The key in `carried` of each of the actor's kept arrays, by its own name.
    """

    def __init__(self, actor: Actor, num_envs: int, rng: np.random.Generator | None = None) -> None:
        self.actor = actor
        self.spec = actor.spec.team
        self.num_envs = num_envs
        self.carried = allocate(history_layout(self.spec), num_envs)
        if actor.memory_size:
            self.carried["memory"] = np.zeros((num_envs, self.spec.n_agents, actor.memory_size), np.float32)
        self._cleared = tuple(self.carried)
        self._layout = contract.kept_layout(actor)
        self.kept = {name: name if name.startswith("_") else EXTRA + name for name in self._layout}
        self.carried |= {self.kept[name]: x for name, x in allocate(self._layout, num_envs).items()}
        self._is_users = is_users(type(actor))
        self._advances = bool(self.kept) or type(actor).advance is not Actor.advance
        self._has_seen = np.zeros(num_envs, bool)  # whether the kept arrays follow the latest observation
        self._rng = rng or np.random.default_rng(0)
        self._action_keys = tuple(self.spec.action_layout())
        self.reset(np.arange(num_envs))

    def reset(self, envs: np.ndarray, seeds: np.ndarray | None = None) -> None:
        """Start episodes in the envs with these indices. Any `seeds` decide what the actor draws in them."""
        for key in self._cleared:
            self.carried[key][envs] = -1 if key == "last_actions" else 0
        if self.actor.explorer:
            self.actor.explorer.reset(envs)
        if not self._advances:
            return
        self._has_seen[envs] = False
        if seeds is not None:
            self._rng = np.random.default_rng([*seeds.tolist(), _APART])
        draws = self._rng.integers(DRAWS, size=len(envs)) if seeds is None else seeds % DRAWS
        for env, draw in zip(envs.tolist(), draws.tolist(), strict=True):
            rng = self._rng if self.actor.training else rng_of_draw(draw)
            self._keep(env, contract.begun(self.actor, self._layout, rng))

    def see(self, envs: np.ndarray, observation: Arrays) -> None:
        """Let the actor advance its kept arrays to the next `observation`, unless it has done so.

        `act` does this too. Call it sooner to record the arrays beside the observation.
        """
        if not self._advances or self._has_seen[envs].all():
            return
        due = ~self._has_seen[envs]
        envs = envs[due]
        inputs = self._inputs(envs, {key: array[due] for key, array in observation.items()})
        changes = contract.advanced(self.actor, self._layout, inputs, self._rng)
        self._keep(envs, {name: inputs[name] for name in self.kept} | changes)  # it may write in place
        self._has_seen[envs] = True

    def act(self, envs: np.ndarray, observation: Arrays, step: int = 0) -> Arrays:
        """Choose actions `[E, N, ...]` for `envs [E]`, with what the actor records for the learner.

        The run's `step` drives the schedules.
        """
        self.actor.step = step
        self.see(envs, observation)
        rows = as_slice(envs, self.num_envs)
        if self._is_users:
            inputs = self._inputs(envs, observation)  # with copies, which it may write into
            chosen = contract.selected(self.actor, self._layout, envs, inputs, step)
        else:
            inputs = self._inputs(rows, observation)
            chosen = self.actor.select(envs, inputs, step)
        if self._advances:
            self._keep(rows, {name: chosen.pop(name, inputs[name]) for name in self.kept})
            self._has_seen[rows] = False
        if "memory" in chosen:
            self.carried["memory"][rows] = chosen.pop("memory")
        acting = observation["acting"][..., None]
        for key in self._action_keys:
            self.carried[f"last_{key}"][rows] = np.where(acting, chosen[key], -1 if key == "actions" else 0)
        return chosen

    def actions_in(self, chosen: Arrays) -> Arrays:
        """Pick the arrays that the env takes from `act`'s result."""
        return {key: chosen[key] for key in self._action_keys}

    def rewarded(self, envs: np.ndarray, reward: np.ndarray) -> None:
        """Record the team's reward `[E]` for the last action."""
        self.carried["last_reward"][as_slice(envs, self.num_envs)] = reward

    def follow(self, other: TeamAgent) -> None:
        """Take over a copy of the episodes that another agent is in."""
        for key, array in self.carried.items():
            array[:] = other.carried[key]
        self._has_seen[:] = other._has_seen

    def state(self) -> dict[str, Any]:
        explorer = self.actor.explorer
        return {
            "carried": self.carried,
            "explorer": explorer and explorer.state(),
            "actor": self.actor.state(),
            "kept": [self._rng.bit_generator.state, self._has_seen],
            "step": self.actor.step,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.carried = {key: state["carried"][key].copy() for key in self.carried}
        if self.actor.explorer:
            self.actor.explorer.restore(state["explorer"])
        if "actor" in state:  # which earlier formats lack
            self.actor.restore(state["actor"])
            self.actor.step = state["step"]
            self._rng.bit_generator.state, self._has_seen[:] = state["kept"]

    def _inputs(self, envs: np.ndarray | slice, observation: Arrays) -> Arrays:
        inputs = observation | {key: self.carried[key][envs] for key in self._cleared}
        for name, key in self.kept.items():
            inputs[name] = self.carried[key][envs]
        return inputs

    def _keep(self, envs: Any, arrays: Arrays) -> None:
        for name, array in arrays.items():
            self.carried[self.kept[name]][envs] = array


def rng_of_draw(draw: int) -> np.random.Generator:
    """Make the random numbers that `begin` gets outside training, for one of the `DRAWS`."""
    return np.random.default_rng([draw, _APART])
