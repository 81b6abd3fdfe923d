"""The twin of SMAX as a batched env."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs.batched import BatchedEnv, Step, shared_reward, warm_up
from marl_envs.fast import checks
from marl_envs.fast.smax.picture import draw_battle
from marl_envs.fast.smax.scenarios import battle_spec, choose_scenario
from marl_envs.fast.smax.units import UNIT, fresh_units
from marl_envs.spec import Arrays, allocate

Team = Sequence[str] | Mapping[str, int]


class Smax(BatchedEnv):
    """Battles in the style of StarCraft, against a scripted enemy (twin of jaxmarl:smax).

    Args:
        map: One of SMAX's 14 maps; by default 2s3z.
        allies: A team of your own in place of a map, as names of units or as counts by name.
        enemies: Likewise.
        max_steps: The time limit. As in the original, an episode can last one step more.
        won_battle_bonus: What a win adds to the reward.
        see_enemy_actions: Whether observations hold the enemies' last actions.
        walls_cause_death: Whether a unit dies on touching the map's edge.

    Attributes:
        battles: `[num_envs, N]` records of `UNIT`, the allies first.
        clock: `[num_envs]`, the steps that each episode has had.
    """

    def __init__(
        self,
        num_envs: int,
        map: str | None = None,
        allies: Team | None = None,
        enemies: Team | None = None,
        max_steps: int = 100,
        won_battle_bonus: float = 1.0,
        see_enemy_actions: bool = True,
        walls_cause_death: bool = True,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs)
        checks.none_unsupported(type(self), unsupported)
        scenario = choose_scenario(map, allies, enemies)
        self._scenario = scenario
        self._max_steps = checks.whole("max_steps", max_steps)
        self._bonus = checks.number("won_battle_bonus", won_battle_bonus)
        self._see_enemy_actions = checks.flag("see_enemy_actions", see_enemy_actions)
        self._deadly_walls = checks.flag("walls_cause_death", walls_cause_death)
        self.spec = battle_spec(len(scenario.allies), len(scenario.enemies), self._max_steps)
        self._layout = self.spec.observation_layout()
        self._kinds = np.array(scenario.allies + scenario.enemies)
        self._n_allies = len(scenario.allies)
        self._n_units = len(self._kinds)
        self._fresh_units = fresh_units()
        self.battles = np.zeros((num_envs, self._n_units), UNIT)
        self.clock = np.zeros(num_envs, np.int64)
        self._seeds = np.zeros(num_envs, np.int64)
        warm_up(self)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start a battle in each of `rows [R]` from `seeds [R]`; return its first observation `[R, ...]`."""
        from marl_envs.fast.compiled import uniform  # Numba is loaded only once the env is built
        from marl_envs.fast.smax import enemy, physics, start

        self._seeds[rows] = seeds
        self.clock[rows] = 0
        # The start takes the draws below 0 of the seed's stream, and the steps take those from 0 up.
        count = start.draws_needed(self._n_units)
        draws = uniform(self._seeds[rows], count, self.clock[rows] - count)
        drawn = self._scenario.drawn_kinds, self._scenario.drawn_places
        start.deploy(self.battles, rows, self._fresh_units, self._kinds, self._n_allies, *drawn, draws)
        physics.separate(self.battles, rows)
        enemy.set_goals(self.battles, rows)
        return self.observe(rows, np.zeros(len(rows), bool))

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]` with the allies' `actions [R, A, 1]` and the scripted enemy's."""
        from marl_envs.fast.compiled import uniform
        from marl_envs.fast.smax import enemy

        seeds = self._seeds[rows]
        n = self._n_units
        first = 2 * n * self.clock[rows]
        chase_draws = uniform(seeds, n, first)
        cooldown_draws = uniform(seeds, n, first + n)
        choices = np.ascontiguousarray(actions["actions"][:, :, 0], np.int32)
        all_actions = enemy.choose_actions(self.battles, rows, choices, chase_draws)
        return self.fight(rows, all_actions, cooldown_draws)

    def fight(self, rows: np.ndarray, actions: np.ndarray, draws: np.ndarray) -> Step:
        """Play one step with both teams' `actions [R, N]`. Uniform `draws [R, N]` vary the cooldowns."""
        from marl_envs.fast.smax import physics

        damage, allies_live, enemies_live = physics.advance(
            self.battles, rows, self._n_allies, actions, draws, self._deadly_walls
        )
        clock = self.clock[rows] + 1
        self.clock[rows] = clock
        won = allies_live & ~enemies_live
        ended = ~(allies_live & enemies_live) | (clock > self._max_steps)  # a time-out is a defeat
        rewards, paid = shared_reward(damage + self._bonus * won, self._n_allies)
        metrics = {at: {"battle_won": float(won[at])} for at in ended.nonzero()[0].tolist()}
        return Step(self.observe(rows, ended), rewards, ended, np.zeros_like(ended), paid, metrics)

    def observe(self, rows: np.ndarray, over: np.ndarray) -> Arrays:
        """Build the observation `[R, ...]` of `rows`. No ally is alive in battles that are `over [R]`."""
        from marl_envs.fast.smax import senses

        out = allocate(self._layout, len(rows))
        senses.observe(
            self.battles, rows, over, self._see_enemy_actions, out["obs"], out["legal"], out["alive"]
        )
        senses.describe(self.battles, rows, self._n_allies, out["state"])
        out["acting"][:] = out["alive"]
        return out

    def render(self, row: int) -> np.ndarray:
        """Render battle `row` as `[H, W, 3]`."""
        return draw_battle(self.battles[row], self._n_allies)
