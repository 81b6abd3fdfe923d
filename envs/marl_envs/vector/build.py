"""Builds the envs that a config asks for, and works out their spec."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from marl_envs.adapters import Adapter, adapt
from marl_envs.adapters.quirks import restore_agent_selector
from marl_envs.adapters.sides import have_opposing_names, pick_a_side, pick_team
from marl_envs.batched import BatchedEnv
from marl_envs.codec.native import spec_from_spaces
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvWarning, InputError, failure
from marl_envs.loading.arguments import call_factory
from marl_envs.loading.catalogue import id_of, is_competitive
from marl_envs.loading.resolve import Factory, is_user_code, resolve
from marl_envs.seating import Seating
from marl_envs.spec import TeamSpec
from marl_envs.vector.guarded import GuardedEnvs
from marl_envs.vector.serial import SerialEnvs
from marl_envs.vector.trial import runs_out_at

_ADAPTER_SETTINGS = ("team", "resize", "greyscale", "frame_stack", "images")


class SidesWarning(EnvWarning):
    """Agents that seem to play against each other are trained as one team."""


class SharedInstanceError(InputError):
    """The factory returns one env object again and again."""


class Builder:
    """Makes batches of the whole env in `config`. Unless `spec` is given, the first batch settles it.

    Attributes:
        watch: Wraps the adapter of each env.
    """

    def __init__(self, config: EnvConfig, spec: TeamSpec | None = None) -> None:
        self.config = config
        self.spec = spec
        self.watch: Callable[[Adapter], Adapter] = lambda adapter: adapter
        self.factory: Factory = resolve(config.env) if isinstance(config.env, str) else config.env
        self.batched = self._batched_class()

    def build(self, num_envs: int) -> BatchedEnv:
        """Build a batch of `num_envs` new copies of the env, in this process."""
        if self.config.timeout or self.config.replace_failed:
            return GuardedEnvs(self._build, self.config, num_envs)
        return self._build(num_envs)

    def declared(self, state: Any = None) -> tuple[TeamSpec, list[Any]]:
        """Read the spec and all agents, opponents included, from the env's spaces, without an episode.

        `state` is an example of the env's global state, if the spec is to have one.
        """
        for key in (key for key in ("wrappers", "tasks") if getattr(self.config, key)):
            raise InputError(f"{key} would be ignored, since no episode is played. Leave them out.")
        if self.batched is not None:
            with contextlib.closing(self._build(1)) as env:
                return Seating(env.spec, self.config).spec, list(env.spec.agents)
        with contextlib.closing(self._adapter()) as adapter:
            whole = self._describe(adapter, adapter.space_of_state(state))
            return Seating(whole, self.config).spec, list(adapter.action_spaces)

    def _build(self, num_envs: int) -> BatchedEnv:
        if self.batched is not None:
            env = call_factory(self.batched, self.config, num_envs)
            if not isinstance(getattr(env, "spec", None), TeamSpec):
                raise InputError(
                    f"'{self.config.name}' has no spec. Set self.spec to a TeamSpec in __init__."
                )
            self._check_sides(env.spec)
            self.spec = env.spec
            return env
        adapters: list[Adapter] = []
        inner_limit = None
        try:
            while len(adapters) < num_envs:
                adapters.append(self._adapter())
                self._check_distinct(adapters)
                if self.spec is None:
                    self.spec = self._describe(adapters[-1], self._find_state_space(adapters[-1]))
                    inner_limit = adapters[-1].inner_limit
                adapters[-1] = self.watch(adapters[-1])
        except BaseException:
            for adapter in adapters:
                adapter.close()
            raise
        assert self.spec is not None
        batch = SerialEnvs(adapters, self.spec, self.config)
        is_shorter = inner_limit and inner_limit < (self.spec.max_episode_steps or math.inf)
        if inner_limit and is_shorter and runs_out_at(batch, inner_limit):
            self.spec = replace(self.spec, max_episode_steps=inner_limit)
            batch.spec = self.spec
        return batch

    def portable_config(self) -> EnvConfig:
        """Return a config that works in another process, which lacks the ids that this one registered."""
        env = self.config.env
        name = env if isinstance(env, str) and not env.startswith("__main__:") else ""
        by_name = is_user_code(name) or name.startswith("mpe/")  # MPE's entries are closures
        return self.config if by_name else replace(self.config, env=self.factory)

    def _batched_class(self) -> type[BatchedEnv] | None:
        settings = [name for name in _ADAPTER_SETTINGS if getattr(self.config, name)]
        factory: Any = self.factory
        if _is_batched(factory):
            for name in settings:
                if name != "team":
                    raise InputError(
                        f"'{self.config.name}' is a batched env, so {name} does not apply. Leave it out."
                    )
            return factory
        twin = getattr(factory, "batched", None)
        return twin if _is_batched(twin) and not settings else None

    def _adapter(self) -> Adapter:
        restore_agent_selector()
        env = call_factory(self.factory, self.config)
        if isinstance(env, BatchedEnv):
            env.close()
            raise InputError(
                f"'{self.config.name}' returns a BatchedEnv. Name that class itself as the env, and list any "
                "wrappers under `wrappers`."
            )
        try:
            return adapt(env, self.spec.turn_based if self.spec else None)
        except InputError:
            raise
        except Exception as error:
            raise failure(error, "while its spaces were read") from None

    def _check_sides(self, spec: TeamSpec, core: Any = None) -> None:
        """Refuse seats that the env lacks, and one team of agents that are known to be opponents."""
        config = self.config
        Seating(spec, config)
        if config.opponents or (config.team is not None and not config.partners):
            return
        advice = "Set opponents too." if config.partners else pick_a_side(spec.agents)
        if is_competitive(config.name) or is_competitive(id_of(core)):
            raise InputError(
                f"The agents of '{config.name}' play against each other, so they cannot learn as one team.\n"
                + advice
            )
        if core is not None and have_opposing_names(spec.agents):
            warnings.warn(
                f"The agents of '{config.name}' seem by their names to play against each other, but all are "
                f"trained as one team.\n{advice}",
                SidesWarning,
                stacklevel=2,
            )

    def _check_distinct(self, adapters: list[Adapter]) -> None:
        if len(adapters) > 1 and adapters[-1].core is adapters[-2].core:
            raise SharedInstanceError(
                f"'{self.config.name}' returns the same env object every time, so all copies would share one "
                "episode.\nHave it build a new env on each call, as in `lambda: MyEnv()`, or name the class."
            )

    def _find_state_space(self, adapter: Adapter) -> Any:
        agents = list(adapter.action_spaces)
        config = self.config
        is_whole = pick_team(agents, config.team) == agents and not (config.partners or config.opponents)
        try:
            return None if is_whole and _state_is_joined_observations(adapter) else adapter.find_state_space()
        except Exception as error:
            raise failure(error, "on its first reset() or state()") from None

    def _describe(self, adapter: Adapter, state_space: Any) -> TeamSpec:
        config = self.config
        atari = _is_raw_atari(adapter)
        spec = spec_from_spaces(
            adapter.observation_spaces,
            adapter.action_spaces,
            state_space,
            form=adapter.form,
            resize=config.resize or ((84, 84) if atari else None),
            greyscale=atari if config.greyscale is None else config.greyscale,
            frame_stack=(4 if atari else 1) if config.frame_stack is None else config.frame_stack,
            images=config.images,
            turn_based=adapter.turn_based,
            max_episode_steps=adapter.time_limit,
        )
        self._check_sides(spec, adapter.core)
        return replace(spec, native=spec.native | adapter.traits, neighbours=config.neighbours)


def _is_batched(factory: Any) -> bool:
    return isinstance(factory, type) and issubclass(factory, BatchedEnv)


def _is_raw_atari(adapter: Adapter) -> bool:
    shape = getattr(adapter.observation_spaces.get("agent_0"), "shape", None) or ()
    return hasattr(adapter.core, "ale") and shape[1:2] == (160,)


def _state_is_joined_observations(adapter: Adapter) -> bool:
    """Tell whether an MPE env's state is only its observations, concatenated.

    Such a `state()` computes every observation again, which doubles replay and adds nothing.
    """
    if not str(getattr(getattr(adapter.core, "state", None), "__module__", "")).startswith("mpe2."):
        return False
    observations = list(adapter.reset(0).observations.values())
    flat = all(isinstance(observation, np.ndarray) for observation in observations)
    return flat and np.array_equal(np.concatenate(observations, axis=None), adapter.state())
