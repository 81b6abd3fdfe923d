"""A batch of one JaxMARL env, with its state kept in NumPy between compiled calls."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np

from marl_envs.adapters.jaxmarl.families import make_task
from marl_envs.adapters.jaxmarl.task import Task
from marl_envs.batched import BatchedEnv, Step, shared_reward, warm_up
from marl_envs.errors import InputError
from marl_envs.fast import checks
from marl_envs.spec import Arrays

# JAX compiles a function again for each size of batch, and may then round differently. With blocks of
# one size it compiles once, and an episode does not depend on how many others run beside it.
_RESET_BLOCK = 8
_STEP_BLOCK = 32


class JaxMarlEnv(BatchedEnv):
    """`num_envs` copies of the JaxMARL env `env_id`, which a subclass sets.

    Args:
        shaped_rewards: The weight of the shaped rewards that the env offers in its info; true is 1.
        args: The env's own arguments.

    Attributes:
        states: JaxMARL's state, with NumPy arrays `[num_envs, ...]` as its leaves.
    """

    env_id: ClassVar[str]

    def __init__(self, num_envs: int, shaped_rewards: float = 0.0, **args: Any) -> None:
        super().__init__(num_envs)
        weight = float(shaped_rewards) if isinstance(shaped_rewards, bool) else shaped_rewards
        self.shaped_rewards = checks.number("shaped_rewards", weight)
        self.task = _task_for(self.env_id, args)
        if self.shaped_rewards and not self.task.offers_shaping:
            raise InputError(
                f"jaxmarl:{self.env_id} has no shaped rewards. Leave env_args.shaped_rewards out."
            )
        self.spec = self.task.spec
        self.states = _zeros(self.task.reset_shapes[0], num_envs)
        self._seeds = np.zeros(num_envs, np.uint32)
        self._clock = np.zeros(num_envs, np.int32)
        self._alive = np.zeros((num_envs, self.spec.n_agents), bool)
        warm_up(self)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Reset the envs `rows [R]` with `seeds [R]`, and return their first observations `[R, ...]`."""
        self._seeds[rows] = seeds
        self._clock[rows] = 0
        task = self.task
        states, observation = _in_blocks(task.reset_many, _RESET_BLOCK, task.reset_shapes, self._seeds[rows])
        self._store(rows, states, observation)
        return observation

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]` with `actions [R, ...]`."""
        self._clock[rows] += 1
        task = self.task
        states = jax.tree.map(lambda leaf: leaf[rows], self.states)
        actions = {key: actions[key].astype(dtype) for key, (_, dtype) in self.spec.action_layout().items()}
        states, result = _in_blocks(
            task.step_many,
            _STEP_BLOCK,
            task.step_shapes,
            self._seeds[rows],
            self._clock[rows],
            states,
            self._alive[rows],
            actions,
        )
        self._store(rows, states, result.observation)
        rewards = result.rewards
        paid = None
        if task.shares_reward:
            rewards, paid = shared_reward(rewards[:, 0], self.spec.n_agents)
        if self.shaped_rewards:
            rewards = rewards + self.shaped_rewards * result.shaped_rewards
        metrics = {
            at: {name: float(values[at]) for name, values in result.metrics.items()}
            for at in np.flatnonzero(result.terminated | result.truncated).tolist()
            if result.metrics
        }
        return Step(
            result.observation, rewards, result.terminated, result.truncated, paid, metrics, result.fields
        )

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as `[H, W, 3]`, or return None if its family has no renderer."""
        return self.task.draw(jax.tree.map(lambda leaf: leaf[row], self.states))

    def _store(self, rows: np.ndarray, states: Any, observation: Arrays) -> None:
        self._alive[rows] = observation["alive"]
        for kept, new in zip(jax.tree.leaves(self.states), jax.tree.leaves(states), strict=True):
            kept[rows] = new


def _task_for(env_id: str, args: dict[str, Any]) -> Task:
    """Build or reuse a task. Equal arguments share one, so training and evaluation compile it once."""
    try:
        key = json.dumps(args, sort_keys=True)
    except TypeError:  # objects from Python, which cannot be told apart by their text
        return make_task(env_id, args)
    return _shared_task(env_id, key)


@functools.lru_cache(maxsize=4)
def _shared_task(env_id: str, args: str) -> Task:
    return make_task(env_id, json.loads(args))


def _in_blocks(function: Callable[..., Any], size: int, shapes: Any, *inputs: Any) -> Any:
    """Apply `function` to `inputs [R, ...]` in blocks of `size` envs, and return NumPy arrays.

    `shapes` holds the output shapes and dtypes for one env.
    """
    count = len(inputs[0])
    outputs = _zeros(shapes, count)
    leaves, structure = jax.tree.flatten(inputs)
    for start in range(0, count, size):
        picked = np.minimum(np.arange(start, start + size), count - 1)  # the last env fills a short block
        block = function(*structure.unflatten([leaf[picked] for leaf in leaves]))
        for output, values in zip(jax.tree.leaves(outputs), jax.tree.leaves(block), strict=True):
            output[start : start + size] = np.asarray(values)[: count - start]
    return outputs


def _zeros(shapes: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: np.zeros((count, *leaf.shape), leaf.dtype), shapes)
