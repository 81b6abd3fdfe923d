"""Endings, action masks and rendering for each family of JaxMARL envs, which its interface leaves out."""

from __future__ import annotations

import inspect
import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
from jaxmarl.environments import overcooked, smax

from marl_envs.adapters.jaxmarl.task import JaxArrays, Task
from marl_envs.errors import InputError, nearest
from marl_envs.fast import checks, pictures
from marl_envs.fast.smax import units
from marl_envs.fast.smax.picture import draw_battle
from marl_envs.fast.smax.scenarios import battle_spec, choose_scenario
from marl_envs.spec import TeamSpec

# JaxMARL's own ways to say who fights. It ignores the others without a word once it has a scenario.
_SCENARIO_KEYS = (
    "scenario",
    "num_allies",
    "num_enemies",
    "smacv2_position_generation",
    "smacv2_unit_type_generation",
)
_ROBOTS = ("ant_4x2", "halfcheetah_6x1", "hopper_3x1", "humanoid_9|8", "walker2d_2x3")
_PARTICLE_PHYSICS = (  # what MPE reads from its `**kwargs`
    *("rad", "moveable", "silent", "collide", "mass", "accel", "max_speed"),
    *("u_noise", "c_noise", "damping", "contact_force", "contact_margin"),
)
_MPE_NAMES = {  # JaxMARL's names for the arguments of `mpe/*`
    "N": "num_agents and num_landmarks",
    "max_cycles": "max_steps",
    "continuous_actions": "action_type=Continuous",
}


def make_task(env_id: str, args: dict[str, Any]) -> Task:
    """Build the task for the id after "jaxmarl:", with the user's `env_args`."""
    if env_id in ("smax", "HeuristicEnemySMAX"):
        return Battle(jaxmarl.make("HeuristicEnemySMAX", **_battle_arguments(env_id, args)))
    if env_id == "overcooked":
        if isinstance(args.get("layout"), str):
            layouts = overcooked.overcooked_layouts
            args = {**args, "layout": layouts[checks.one_of("layout", args["layout"], layouts)]}
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return FirstOvercooked(jaxmarl.make(env_id, **args))
    families = {"overcooked_v2": Overcooked, "hanabi": Hanabi, "switch_riddle": SwitchRiddle}
    if env_id in _ROBOTS:  # Brax would put the next episode's first observation in place of the last
        return Robot(jaxmarl.make(env_id, **{"auto_reset": False, **args}))
    env = jaxmarl.make(env_id, **args)
    if env_id.startswith("MPE_"):
        _check_particle_arguments(env_id, env, args)
        return Chase(env) if "facmac" in env_id else Particles(env)
    return families.get(env_id, Task)(env)


def _check_particle_arguments(env_id: str, env: Any, args: dict[str, Any]) -> None:
    """Refuse arguments that MPE's `**kwargs` would silently ignore."""
    signatures = (inspect.signature(cls) for cls in type(env).__mro__)
    named = (p.name for s in signatures for p in s.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD)
    known = sorted({*named, *_PARTICLE_PHYSICS})
    for key in args:
        if key not in known:
            hint = f" Use {_MPE_NAMES[key]}." if key in _MPE_NAMES else nearest(key, known)
            raise InputError(
                f"'jaxmarl:{env_id}' has no argument '{key}' (env_args).{hint}\nIt takes: {', '.join(known)}."
            )


def _battle_arguments(env_id: str, args: dict[str, Any]) -> dict[str, Any]:
    """Translate the twin's arguments `map`, `allies` and `enemies` into JaxMARL's `scenario`."""
    args = dict(args)
    ours = [args.pop(key, None) for key in ("map", "allies", "enemies")]
    theirs = [key for key in _SCENARIO_KEYS if key in args]
    if ours == [None] * 3 and (theirs or env_id != "smax"):
        return args
    if theirs:
        raise InputError(
            f"env_args.{theirs[0]} does not go with a map or listed teams. Leave one of them out."
        )
    scenario = choose_scenario(*ours)
    args["scenario"] = smax.Scenario(
        unit_types=jnp.array(scenario.allies + scenario.enemies, jnp.uint8),
        num_allies=len(scenario.allies),
        num_enemies=len(scenario.enemies),
        smacv2_position_generation=scenario.drawn_places,
        smacv2_unit_type_generation=scenario.drawn_kinds,
    )
    return args


class Battle(Task):
    """SMAX against its heuristic enemy."""

    shares_reward = True

    def describe(self, observations: Any) -> TeamSpec:
        env = self.env
        usual = (env.observation_type, env.action_type, env.unit_type_bits)
        if usual == ("unit_list", "discrete", len(units.KINDS)):
            return battle_spec(env.num_allies, env.num_enemies, env.max_steps)
        return super().describe(observations)

    def time_limit(self) -> int:
        return self.env.max_steps + 1  # the limit is tested before a step is counted

    def ran_out_of_time(self, state: Any, clock: jax.Array) -> jax.Array:
        return jnp.array(False)  # a time-out is a defeat

    def living(self, state: Any) -> jax.Array:
        return state.state.unit_alive[: self.env.num_allies]

    def metrics(self, state: Any) -> JaxArrays:
        return {"battle_won": self.living(state).any() & ~self._enemies_live(state)}

    def _enemies_live(self, state: Any) -> jax.Array:
        return state.state.unit_alive[self.env.num_allies :].any()

    def draw(self, state: Any) -> np.ndarray:
        return draw_battle(battle_records(state, self.env.num_allies), self.env.num_allies)


def battle_records(state: Any, n_allies: int) -> np.ndarray:
    """Convert a `HeuristicEnemySMAX` state (NumPy leaves `[..., N, ...]`) to `UNIT` records `[..., N]`."""
    battle = state.state
    records = units.fresh_units()[battle.unit_types]
    records["x"], records["y"] = np.moveaxis(battle.unit_positions, -1, 0)
    records["move_x"], records["move_y"] = np.moveaxis(battle.prev_movement_actions, -1, 0).round()
    records["health"] = battle.unit_health
    records["cooldown"] = battle.unit_weapon_cooldowns
    records["attack"] = battle.prev_attack_actions
    opponent = records["attack"] - units.FIRST_ATTACK
    is_ally = np.arange(records.shape[-1]) < n_allies
    target = np.where(is_ally, n_allies + opponent, n_allies - 1 - opponent)
    records["target"] = np.where(records["attack"], target, units.NOBODY)
    return records


class Overcooked(Task):
    """Overcooked v2, which ends only at its time limit."""

    shares_reward = offers_shaping = True

    def draw(self, state: Any) -> np.ndarray:
        from jaxmarl.viz.overcooked_v2_visualizer import OvercookedV2Visualizer

        self._artist = getattr(self, "_artist", None) or OvercookedV2Visualizer()  # it compiles once
        return np.array(self._artist._render_state(state, self.env.agent_view_size), np.uint8)


class FirstOvercooked(Overcooked):
    """The original Overcooked."""

    def draw(self, state: Any) -> np.ndarray:
        from jaxmarl.viz.overcooked_visualizer import OvercookedVisualizer

        margin = self.env.agent_view_size - 2  # the state's map has a wide border of walls
        kitchen = state.maze_map[margin:-margin, margin:-margin]
        return OvercookedVisualizer._render_grid(
            kitchen, agent_dir_idx=state.agent_dir_idx, agent_inv=state.agent_inv
        )


class Hanabi(Task):
    """Hanabi. All players observe every turn, and a waiting player's only legal action is the last one."""

    shares_reward = True

    def masks(self, state: Any) -> JaxArrays:
        return self.env.get_legal_moves(state)


class SwitchRiddle(Task):
    """The prisoners' switch riddle. Its last day is a rule of the game, so it is no truncation."""

    shares_reward = True

    def ran_out_of_time(self, state: Any, clock: jax.Array) -> jax.Array:
        return jnp.array(False)


class Particles(Task):
    """The multi-agent particle envs. They end only by their time limit."""

    def time_limit(self) -> int:
        return self.env.max_steps + 1  # the limit is tested before a step is counted

    def draw(self, state: Any) -> np.ndarray:
        bodies = zip(state.p_pos.tolist(), self.env.rad.tolist(), self.env.colour, strict=False)
        return pictures.plane(
            [pictures.Disc(x, y, radius, tuple(colour)) for (x, y), radius, colour in bodies]
        )


class Chase(Particles):
    """FACMAC's predator-prey tasks. The agents are the predators, and the env moves the prey."""

    def team(self) -> list[str]:
        return list(self.env.adversaries)


class Robot(Task):
    """MABrax: one robot whose joints are divided among agents."""

    shares_reward = True

    def time_limit(self) -> int:
        return math.ceil(self.env.episode_length / self.env.action_repeat)
