"""One JaxMARL env as two pure functions, `reset` and `step`, over the toolkit's arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from marl_envs.codec.native import spec_from_spaces
from marl_envs.errors import InputError
from marl_envs.fields import INFO
from marl_envs.spec import TeamSpec

JaxArrays = dict[str, jax.Array]


class Result(NamedTuple):
    """The result of one step of one env."""

    observation: JaxArrays  # as in `TeamSpec.observation_layout`
    rewards: jax.Array  # [N]
    shaped_rewards: jax.Array  # [N]
    terminated: jax.Array  # []
    truncated: jax.Array  # []
    metrics: JaxArrays  # each [], and read only where the episode has ended
    fields: JaxArrays  # each [] or [N]: the numbers in the step's info


class Task:
    """Wraps an env with JaxMARL's standard interface. Subclasses add what is specific to a family.

    Attributes:
        shares_reward: Whether each agent's reward is a copy of the team's.
        offers_shaping: Whether a step's info holds "shaped_reward", by agent.
        reset_many: `reset` for a batch, compiled. Likewise `step_many`.
        reset_shapes: The shapes and dtypes of what `reset` gives for one env. Likewise `step_shapes`.
    """

    shares_reward = False
    offers_shaping = False

    def __init__(self, env: Any) -> None:
        self.env = env
        self.agents = self.team()
        self.action_spaces = {agent: _action_space(env.action_space(agent)) for agent in self.agents}
        # Some envs declare other shapes than they give, so the spec goes by what a reset gives.
        self.spec = self.describe(jax.eval_shape(env.reset, jax.random.PRNGKey(0))[0])
        self.reset_many = jax.jit(jax.vmap(self.reset))
        self.step_many = jax.jit(jax.vmap(self.step))
        seed = np.uint32(0)
        clock = np.int32(1)
        actions = {key: np.zeros(shape, dtype) for key, (shape, dtype) in self.spec.action_layout().items()}
        self.reset_shapes = jax.eval_shape(self.reset, seed)
        states = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), self.reset_shapes[0])
        alive = np.ones(len(self.agents), bool)
        self.step_shapes = jax.eval_shape(self.step, seed, clock, states, alive, actions)

    def team(self) -> list[str]:
        """List the agents whose actions the env takes. The env may move other agents itself."""
        return list(self.env.agents)

    def describe(self, observations: Any) -> TeamSpec:
        """Build the spec from the shapes of the env's first observations."""
        seen = {agent: _observation_space(observations[agent]) for agent in self.agents}
        state = _observation_space(observations["world_state"]) if "world_state" in observations else None
        return spec_from_spaces(seen, self.action_spaces, state, max_episode_steps=self.time_limit())

    def time_limit(self) -> int | None:
        """Return the maximum episode length, or None if it is unknown."""
        return getattr(self.env, "max_steps", None)

    def ran_out_of_time(self, state: Any, clock: jax.Array) -> jax.Array:
        """Tell whether an episode that ended in `state` after `clock` steps was truncated."""
        return clock >= (self.time_limit() or np.inf)

    def living(self, state: Any) -> jax.Array:
        """Return a mask `[N]` of the agents that are alive in `state`. The env's done flags apply too."""
        return jnp.ones(len(self.agents), bool)

    def masks(self, state: Any) -> JaxArrays | None:
        """Return each agent's action mask, or None if all actions are legal."""
        try:
            return self.env.get_avail_actions(state)
        except NotImplementedError:
            return None

    def metrics(self, state: Any) -> JaxArrays:
        """Compute the metrics of an episode that ended in `state`."""
        return {}

    def draw(self, state: Any) -> np.ndarray | None:
        """Render a state with NumPy leaves as uint8 `[H, W, 3]`, or return None if that is not possible."""
        return None

    def reset(self, seed: Any) -> tuple[Any, JaxArrays]:
        """Return the first state and observation of the episode with `seed`."""
        observations, state = self.env.reset(_key(seed, 0))
        return state, self._observation(observations, state, self.living(state))

    def step(self, seed: Any, clock: Any, state: Any, alive: Any, actions: Any) -> tuple[Any, Result]:
        """Play step number `clock` (counted from 1) of the episode with `seed`, with no auto-reset.

        `alive [N]` marks the agents that were in the episode before the step.
        """
        own = {agent: jnp.zeros(self.env.action_space(agent).shape) for agent in self.env.agents}
        own |= {agent: self._own_action(i, actions) for i, agent in enumerate(self.agents)}
        observations, state, rewards, dones, info = self.env.step_env(_key(seed, clock), state, own)
        truncated = dones["__all__"] & self.ran_out_of_time(state, clock)
        terminated = dones["__all__"] & ~truncated
        shaped = info["shaped_reward"] if self.offers_shaping else dict.fromkeys(self.agents, 0.0)
        flagged = self._stack({agent: dones.get(agent, False) for agent in self.agents}) > 0
        stays = jnp.where(truncated, alive, ~flagged & ~terminated)  # the time limit sets every agent's flag
        observation = self._observation(observations, state, self.living(state) & stays)
        return state, Result(
            observation,
            self._stack(rewards),
            self._stack(shaped),
            terminated,
            truncated,
            self.metrics(state),
            self._fields(info),
        )

    def _fields(self, info: Any) -> JaxArrays:
        """Pick the entries of `info` that are one number, or one for each agent as an array or a dict."""
        fields = {}
        for name, value in info.items():
            if isinstance(value, dict):
                if all(_shape_of(value.get(agent)) == () for agent in self.agents):
                    fields[f"{INFO}{name}"] = self._stack(value)
            elif _shape_of(value) in ((), (len(self.agents),)):
                fields[f"{INFO}{name}"] = jnp.asarray(value, jnp.float32)
        return fields

    def _own_action(self, index: int, actions: JaxArrays) -> jax.Array:
        space = self.action_spaces[self.agents[index]]
        if isinstance(space, spaces.Discrete):
            return actions["actions"][index, 0]
        controls = jnp.clip(actions["controls"][index, : space.low.size], -1, 1).reshape(space.shape)
        return space.low + (controls + 1) / 2 * (space.high - space.low)

    def _observation(self, observations: Any, state: Any, alive: jax.Array) -> JaxArrays:
        obs = jnp.stack([_flatten(observations[agent], self.spec.obs_size) for agent in self.agents])
        out = {"obs": jnp.where(alive[:, None], obs, 0), "alive": alive, "acting": alive}
        if self.spec.state_size:
            out["state"] = _flatten(observations["world_state"], self.spec.state_size)
        if self.spec.action_sizes:
            (width,) = self.spec.action_sizes
            masks = self.masks(state) or {}
            legal = jnp.stack([_flatten(self._mask(agent, masks), width) for agent in self.agents]) != 0
            out["legal"] = jnp.where(alive[:, None], legal, jnp.arange(width) == 0)
        return out

    def _mask(self, agent: str, masks: JaxArrays) -> jax.Array:
        """Return an agent's action mask, or all ones if it has none.

        A mask whose length is not the number of choices is ignored: JaxNav's is for its two controls.
        """
        choices = getattr(self.action_spaces[agent], "n", 1)
        return masks[agent] if agent in masks and jnp.size(masks[agent]) == choices else jnp.ones(choices)

    def _stack(self, by_agent: Any) -> jax.Array:
        return jnp.stack([jnp.asarray(by_agent[agent], jnp.float32).reshape(()) for agent in self.agents])


def _shape_of(value: Any) -> tuple[int, ...] | None:
    """Return the shape of a number or an array of numbers, and None for anything else."""
    if isinstance(value, jax.Array | np.ndarray) and not jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return value.shape
    return () if isinstance(value, int | float) else None


def _key(seed: Any, clock: Any) -> jax.Array:
    return jax.random.fold_in(jax.random.PRNGKey(seed), clock)


def _flatten(value: Any, width: int) -> jax.Array:
    """Flatten an array, or a dict of arrays, into a float32 vector, zero-padded to `width`."""
    flat = jnp.concatenate([jnp.ravel(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(value)])
    return jnp.pad(flat, (0, width - len(flat)))


def _observation_space(shapes: Any) -> spaces.Space[Any]:
    if isinstance(shapes, dict):
        return spaces.Dict({key: _observation_space(shapes[key]) for key in sorted(shapes)})
    return spaces.Box(-np.inf, np.inf, shapes.shape)


def _action_space(space: Any) -> Any:
    if type(space).__name__ == "Discrete":
        return spaces.Discrete(int(space.n))
    if type(space).__name__ == "Box" and np.isfinite([*np.ravel(space.low), *np.ravel(space.high)]).all():
        low = np.broadcast_to(np.float32(space.low), space.shape)
        high = np.broadcast_to(np.float32(space.high), space.shape)
        return spaces.Box(low, high)
    raise InputError(f"The env's actions are a {type(space).__name__}. Only Discrete and a bounded Box work.")
