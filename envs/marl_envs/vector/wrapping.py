"""Puts a config's wrappers around a batch of envs, and checks what each of them returns."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.actions import branch_starts
from marl_envs.codec.native import native_of
from marl_envs.codec.spaces import assemble, dotted, leaves, pick
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, InputError, failure, nearest
from marl_envs.fields import WRAPPED_REWARD
from marl_envs.loading.arguments import copied_arguments
from marl_envs.loading.names import load_object, summarise
from marl_envs.seating import Seating
from marl_envs.seats import side_rewards
from marl_envs.spec import Arrays, Layout, TeamSpec
from marl_envs.vector.guarded import FailedEpisode
from marl_envs.vector.restacking import restacked
from marl_envs.wrapper import Wrapper


class WrapperError(EnvError):
    """A wrapper raised, or returned something unusable."""


def wrapped(env: BatchedEnv, config: EnvConfig) -> BatchedEnv:
    """Put `config.wrappers` around `env`, the first one innermost. After a failure `env` is closed."""
    try:
        return Wrapped(env, config) if config.wrappers else env
    except BaseException:
        env.close()
        raise


class Wrapped(Wrapper):
    """A batch of envs with all its wrappers. If `config.scored`, it gives the env's own rewards."""

    def __init__(self, env: BatchedEnv, config: EnvConfig) -> None:
        self._config = config
        self._bare = _Bare(env)
        env = self._bare
        for kind, args in config.wrappers:
            env = _Checked(_built(kind, args, env))
        super().__init__(restacked(env, self._bare.spec))
        self._seen: list[tuple[Arrays, int]] = [({}, 0)] * env.num_envs
        self._seating = Seating(env.spec, config)
        self._team = np.ones((env.num_envs, env.spec.n_agents), bool)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start an episode in each of `rows` from `seeds [R]`; return its first observation."""
        self._team[rows] = self._seating.team[self._seating.lineups(seeds)]
        return _noted(self.env.reset(rows, seeds), rows, self._seen)

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows` through all the wrappers."""
        step = self.env.step(rows, actions)
        _noted(step.observation, rows, self._seen)
        rewards, paid, failures = self._bare.take(rows)
        step = replace(step, metrics=step.metrics | failures)
        if not self._config.scored:
            return step
        fields = {
            WRAPPED_REWARD: side_rewards(step.rewards, step.paid, self._team[rows], self._config.team_reward)
        }
        return replace(step, rewards=rewards, paid=paid, fields=step.fields | fields)

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Return env `row`'s wrapped observations in the env's own form, or None if they do not fit it."""
        own = self.unwrapped.own_observations(row)
        if own is None or self.spec.observation_layout() != self._bare.spec.observation_layout():
            return None
        before, after = (
            {key: array[at] for key, array in arrays.items()}
            for arrays, at in (self._bare.seen[row], self._seen[row])
        )
        if any((before[key] != after[key]).any() for key in before if key.startswith("obs_image")):
            return None
        found = {}
        for i, agent in enumerate(self._bare.spec.native["agents"]):
            key = agent["key"]
            if key in own and after["acting"][i]:
                found[key] = own[key]
                if "obs" in after and (before["obs"][i] != after["obs"][i]).any():
                    found[key] = _rewritten(own[key], self._bare.spec, i, before["obs"][i], after["obs"][i])
        return None if any(value is None for value in found.values()) else found


class _Bare(Wrapper):
    """Lies beneath the wrappers. It checks the actions that they pass down, and keeps what the env gave."""

    def __init__(self, env: BatchedEnv) -> None:
        super().__init__(env)
        self.seen: list[tuple[Arrays, int]] = [({}, 0)] * env.num_envs
        self._rewards = np.zeros((env.num_envs, env.spec.n_agents))
        self._paid = np.zeros((env.num_envs, env.spec.n_agents), bool)
        self._failures: dict[int, dict[str, float]] = {}

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        self.take(rows)
        return _noted(_call_env(self.env.reset, "on reset", rows, seeds), rows, self.seen)

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        actions = _valid_actions(actions, self.spec, len(rows))
        step: Step = _call_env(self.env.step, "in a step", rows, actions)
        _noted(step.observation, rows, self.seen)
        self._rewards[rows] += step.rewards
        self._paid[rows] |= True if step.paid is None else step.paid
        for at, metrics in step.metrics.items():
            if isinstance(metrics, FailedEpisode):
                self._failures[int(rows[at])] = metrics
        return step

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[int, dict[str, float]]]:
        """Return and forget the `rewards [R, N]`, who was `paid`, and any failures since the last call."""
        rewards = self._rewards[rows]
        paid = self._paid[rows]
        self._rewards[rows] = 0
        self._paid[rows] = False
        failed = self._failures
        return rewards, paid, {at: failed.pop(row) for at, row in enumerate(rows.tolist()) if row in failed}


class _EnvsOwnError(EnvError):
    """A failure of the env itself, on its way up through the wrappers."""


class _Checked(Wrapper):
    """Lies around one wrapper. It names that in errors, and holds its arrays to the spec."""

    def __init__(self, wrapper: Wrapper) -> None:
        super().__init__(wrapper)
        self._name = type(wrapper).__name__
        self.spec = _described(wrapper.spec, wrapper.env.spec)
        self._layout = self.spec.observation_layout()
        self._idle = np.isin(np.arange(sum(self.spec.action_sizes)), branch_starts(self.spec.action_sizes))

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        try:
            return self._observation(self.env.reset(rows, seeds), len(rows))
        except Exception as error:
            raise self._named(error, "on reset") from None

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        actions = _valid_actions(actions, self.spec, len(rows))  # a fault here is the next wrapper's
        try:
            step = self.env.step(rows, actions)
            if not isinstance(step, Step):
                raise EnvError(f"step() gave {type(step).__name__}. Return a marl_envs.Step.")
            layout: Layout = {"rewards": ((self.spec.n_agents,), np.dtype(np.float64))}
            layout |= dict.fromkeys(("terminated", "truncated"), ((), np.dtype(bool)))
            outcome: Any = _fitted(vars(step), layout, len(rows))
            return replace(step, observation=self._observation(step.observation, len(rows)), **outcome)
        except Exception as error:
            raise self._named(error, "in a step") from None

    def _observation(self, observation: Arrays, count: int) -> Arrays:
        """Check the arrays, and blank the agents that do not act, as every env does."""
        observation = _fitted(observation, self._layout, count)
        observation["acting"] &= observation["alive"]
        idle = ~observation["acting"]
        blind = idle if self.spec.turn_based else ~observation["alive"]  # one without a decision may look on
        for key, array in observation.items():
            if key.startswith("obs"):
                array[blind] = 0
        if "legal" in observation:
            observation["legal"][idle] = self._idle
        return observation

    def _named(self, error: Exception, when: str) -> Exception:
        if isinstance(error, WrapperError | _EnvsOwnError):
            return error
        if isinstance(error, EnvError | InputError):
            return WrapperError(f"The wrapper {self._name} fails {when}. {error}")
        return WrapperError(
            f"The wrapper {self._name} raised {type(error).__name__} {when}. Its arrays are NumPy's, with "
            f"the envs in `rows` on the first axis.\n\n{traceback.format_exc().rstrip()}"
        )


def _call_env(method: Callable[..., Any], when: str, *arguments: Any) -> Any:
    """Call the env itself, so that no wrapper is blamed for what goes wrong there."""
    try:
        return method(*arguments)
    except EnvError as error:
        raise _EnvsOwnError(str(error)) from None
    except Exception as error:
        raise _EnvsOwnError(str(failure(error, when))) from None


def _noted(observation: Arrays, rows: np.ndarray, latest: list[tuple[Arrays, int]]) -> Arrays:
    """Note in `latest` where each env's observation lies, and return `observation`."""
    for at, row in enumerate(rows.tolist()):
        latest[row] = (observation, at)
    return observation


def _fitted(arrays: Any, layout: Layout, count: int) -> Arrays:
    """Copy `arrays` in the types of `layout`, and refuse any that is missing or has another shape."""
    if not isinstance(arrays, Mapping):
        raise EnvError(f"It gave {type(arrays).__name__}. Return the dict with {', '.join(layout)}.")
    fitted = {}
    for key, (shape, dtype) in layout.items():
        array = arrays.get(key)
        if array is None:
            raise EnvError(f"It gave no '{key}'. Return that array, changed or not.")
        if np.shape(array) != (count, *shape):
            raise EnvError(
                f"It gave '{key}' of shape {np.shape(array)}, where {(count, *shape)} is expected. "
                "To change a size, set self.spec = dataclasses.replace(env.spec, ...) in __init__."
            )
        fitted[key] = np.array(array, dtype)
    return fitted


def _valid_actions(actions: Any, spec: TeamSpec, count: int) -> Arrays:
    """Copy the actions that a wrapper passes on, and refuse what does not fit the env beneath it."""
    fitted = _fitted(actions, spec.action_layout(), count)
    choices = fitted.get("actions")
    if choices is not None and ((choices < 0) | (choices >= spec.action_sizes)).any():
        raise EnvError(f"It passes on choices outside the env's {list(spec.action_sizes)} actions.")
    return fitted


def _built(source: str | type, args: dict[str, Any], env: BatchedEnv) -> Wrapper:
    """Build the wrapper that `source` is or names, or raise an InputError that says what to change."""
    kind = load_object(source, what="wrapper") if isinstance(source, str) else source
    name = getattr(kind, "__name__", source)
    if not (isinstance(kind, type) and issubclass(kind, Wrapper)):
        raise InputError(
            f"{name} is not a wrapper. Make it a subclass of marl_envs.Wrapper. Apply a Gymnasium or "
            "PettingZoo wrapper inside your env's factory."
        )
    parameters = list(inspect.signature(kind).parameters.values())[1:]
    known = [parameter.name for parameter in parameters]
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        for key in sorted(args.keys() - set(known)):
            raise InputError(
                f"wrapper_args.{name}.{key}: {name} has no such argument.{nearest(key, known)} "
                f"It takes: {', '.join(known) or 'none'}."
            )
    try:
        wrapper = kind(env, **copied_arguments(args))
    except Exception as error:
        raise InputError(
            f"Cannot build the wrapper {name}: {summarise(error)}\nCheck wrapper_args.{name}, and that its "
            "__init__ takes `env` and begins with super().__init__(env)."
        ) from error
    if not hasattr(wrapper, "_streams"):
        raise InputError(f"The wrapper {name} is not set up. Begin its __init__ with super().__init__(env).")
    if not isinstance(wrapper.spec, TeamSpec) or wrapper.spec.agents != env.spec.agents:
        raise InputError(
            f"The spec of the wrapper {name} must be a TeamSpec with the env's agents. "
            "To drop an agent, set its `alive` to False in observation()."
        )
    return wrapper


def _described(spec: TeamSpec, inner: TeamSpec) -> TeamSpec:
    """Describe as plain arrays what a wrapper has resized, which the env's own spaces no longer do."""
    inside = [part for part in spec.parts if part.array != "obs" or part.stop <= spec.obs_size]
    sees_alike = (spec.obs_size, spec.obs_images) == (inner.obs_size, inner.obs_images)
    acts_alike = (spec.action_sizes, spec.control_sizes) == (inner.action_sizes, inner.control_sizes)
    spec = replace(spec, parts=tuple(part for part in inside if acts_alike or part.array == "obs"))
    if not spec.native or spec.native is not inner.native:
        return spec
    native = dict(spec.native)
    plain = native_of(replace(spec, native={}))["agents"]
    for key in ["observation"] * (not sees_alike) + ["action"] * (not acts_alike):
        native["agents"] = [own | {key: new[key]} for own, new in zip(native["agents"], plain, strict=True)]
    if not sees_alike:
        native |= {"frames": {"resize": None, "greyscale": False, "frame_stack": 1}, "observation_bounds": []}
    if (spec.state_size, spec.state_images) != (inner.state_size, inner.state_images):
        native["state"] = None
    return replace(spec, native=native)


def _rewritten(own: Any, spec: TeamSpec, agent: int, before: np.ndarray, after: np.ndarray) -> Any:
    """Carry a change of an agent's columns `[D]` over to its `own` observation. Only Boxes can change."""
    space = spec.native["agents"][agent]["observation"]
    parts = {part.name: part for part in spec.parts if part.agent == agent and part.array == "obs"}
    values = []
    for path, leaf in leaves(space):
        part = parts.get(dotted(path, "obs"))
        columns = slice(part.start, part.stop) if part else slice(0)
        if (before[columns] == after[columns]).all():
            values.append(pick(own, path))
        elif leaf["kind"] == "Box":
            values.append(after[columns].reshape(leaf["shape"]).copy())
        else:
            return None
    return assemble(space, iter(values))
