"""Corrections for well-known envs: episodes that leak into each other, misreported endings and the like."""

from __future__ import annotations

import math
import sys
from types import ModuleType
from typing import Any

import numpy as np


class Quirks:
    """The corrections for one env. This base class makes none."""

    def __init__(self, core: Any) -> None:
        self.core = core

    def time_limit(self) -> int | None:
        """Return the unwrapped env's own episode step limit, or None if it is unknown."""
        if package_of(self.core) not in ("pettingzoo", "mpe2", "marl_envs"):
            return None  # elsewhere `max_cycles` may mean anything
        inner = vars(self.core).get("env")  # SISL's and Butterfly's envs keep their rules there
        limit = getattr(self.core, "max_cycles", None) or getattr(inner, "max_cycles", None)
        return limit if isinstance(limit, int) and limit > 0 else None

    def needs_own_process(self) -> bool:
        """Tell whether all copies in a process are known to share one simulation."""
        return False

    def forget_episode(self) -> None:
        """Clear whatever the env's own `reset` leaves behind."""

    def seed(self, seed: int) -> None:
        """Seed the generators that the env's own `reset(seed)` leaves out."""

    def only_ran_out_of_time(self) -> bool:
        """Tell whether the termination that the env has just reported is really a time limit."""
        return False

    def final_info(self) -> dict[str, Any]:
        """Return entries that the env's `info` lacks, such as a win flag."""
        return {}


class _Foraging(Quirks):
    def time_limit(self) -> int | None:
        return int(self.core._max_episode_steps)

    def forget_episode(self) -> None:
        for player in self.core.players:
            player.position = None  # old positions block the cells where players spawn

    def only_ran_out_of_time(self) -> bool:
        return bool(self.core.field.any())


class _RobotWarehouse(Quirks):
    def __init__(self, core: Any) -> None:
        super().__init__(core)
        if isinstance(core.reward_type, str):  # a config cannot hold the enum, and text would pay nothing
            from rware import RewardType

            from marl_envs.fast import checks
            from marl_envs.fast.rware.floor import REWARD_TYPES

            name = checks.one_of("reward_type", core.reward_type.lower(), REWARD_TYPES)
            core.reward_type = RewardType[name.upper()]

    def time_limit(self) -> int | None:
        return self.core.max_steps or None

    def only_ran_out_of_time(self) -> bool:
        return True  # the task has no end: both of its limits count steps


class _MinAtar(Quirks):
    def forget_episode(self) -> None:
        self.core.game.last_action = 0  # a sticky action would repeat it


class _Atari(Quirks):
    def __init__(self, core: Any) -> None:
        from marl_envs.adapters.atari import RomCache

        super().__init__(core)
        core.load_game = RomCache(core)


class _Zombies(Quirks):
    def __init__(self, core: Any) -> None:
        super().__init__(core)
        self._fresh_counter = dict(vars(core.zombie_spawn_interval))

    def forget_episode(self) -> None:
        vars(self.core.zombie_spawn_interval).update(self._fresh_counter)


class _CooperativePong(Quirks):
    def __init__(self, core: Any) -> None:
        super().__init__(core)
        if core.env.render_mode is None:  # it would draw nothing, and every observation would be black
            core.env.render_mode = core._kwargs["render_mode"] = "rgb_array"


class _MobileEnv(Quirks):
    def seed(self, seed: int) -> None:
        for stream, owner in enumerate((self.core, self.core.arrival, self.core.movement)):
            owner.rng = np.random.default_rng([seed, stream])


class _SmacLite(Quirks):
    def forget_episode(self) -> None:
        self.core.last_actions = np.zeros_like(self.core.last_actions)  # they are part of the state

    def final_info(self) -> dict[str, Any]:
        return {"battle_won": not self.core.enemies}


class _Sumo(Quirks):
    def time_limit(self) -> int | None:
        simulation = vars(self.core).get("env", self.core)  # the PettingZoo form holds the Gymnasium one
        return math.ceil((simulation.sim_max_time - simulation.begin_time) / simulation.delta_time)

    def needs_own_process(self) -> bool:
        # With libsumo a step waits for a time that another copy has passed, so a trial would never end.
        return bool(getattr(sys.modules.get("sumo_rl.environment.env"), "LIBSUMO", False))


_BY_MODULE = {
    "lbforaging.": _Foraging,
    "rware.": _RobotWarehouse,
    "minatar.": _MinAtar,
    "mobile_env.": _MobileEnv,
    "ale_py.": _Atari,
    "pettingzoo.butterfly.knights_archers_zombies.": _Zombies,
    "pettingzoo.butterfly.cooperative_pong.": _CooperativePong,
    "smaclite.": _SmacLite,
    "sumo_rl.": _Sumo,
}


def quirks_of(core: Any) -> Quirks:
    """Build the corrections for an unwrapped env, chosen by the module of its class or a base class."""
    for cls in type(core).__mro__:
        for prefix, quirks in _BY_MODULE.items():
            if cls.__module__.startswith(prefix):
                return quirks(core)
    return Quirks(core)


def package_of(core: Any) -> str:
    """Name the top-level package that defines the class of the unwrapped env `core`."""
    return type(core).__module__.partition(".")[0]


def restore_numpy_aliases() -> None:
    """Restore the two names that NumPy 2 dropped and legacy Gym still uses."""
    for name, value in (("bool8", np.bool_), ("float_", np.float64)):
        vars(np).setdefault(name, value)


class _SelectorModule(ModuleType):
    def __call__(self, agent_order: list[Any]) -> Any:
        return self.AgentSelector(agent_order)


def restore_agent_selector() -> None:
    """Let envs call `pettingzoo.utils.agent_selector`, which was a class and is now that class's module."""
    if module := sys.modules.get("pettingzoo.utils.agent_selector"):
        module.__class__ = _SelectorModule
