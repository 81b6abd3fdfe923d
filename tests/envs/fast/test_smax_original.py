"""`fast/smax` against the installed JaxMARL, step for step from its states, over whole battles."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import ks_2samp

from marl_envs.fast.smax import Smax, enemy, units
from marl_envs.fast.smax.scenarios import MAPS

BATTLES, STARTS, STEPS = 24, 1000, 101
QUICK = "smacv2_5_units"  # it has every unit, and SMACv2's ways to start
OPTIONS = {"see_enemy_actions": False, "walls_cause_death": False, "won_battle_bonus": 3.0, "max_steps": 30}
CASES = [
    *(pytest.param((name, {}), id=name, marks=() if name == QUICK else pytest.mark.slow) for name in MAPS),
    pytest.param(("3m", OPTIONS), id="options", marks=pytest.mark.slow),
]
# Compiling takes longer than playing, so XLA is told not to optimise.
FAST_COMPILE = {"xla_backend_optimization_level": 0}
OLDER_JAX = {"xla_cpu_use_fusion_emitters": False}


def record(name, options):
    """Battles on the original, in one compiled call. Arrays are `[BATTLES, STEPS, ...]`."""
    import marl_envs.adapters.jaxmarl  # noqa: F401, I001 (it keeps JAX on the CPU)
    import jax
    import jax.numpy as jnp
    from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

    env = HeuristicEnemySMAX(scenario=map_name_to_scenario(name), **options)
    n_actions = env.action_space("ally_0").n

    def stacked(by_agent):
        return jnp.stack([by_agent[agent] for agent in env.agents])

    def cooldown_draws(key):
        """What the original draws from a step's key, for each tick and unit."""

        def tick(key, _):
            key, own = jax.random.split(key)
            return key, jax.vmap(jax.random.uniform)(jax.random.split(own, len(env.all_agents)))

        return jax.lax.scan(tick, jax.random.split(key)[0], length=units.TICKS)[1]

    def play(key, start, taste):
        def step(state, key):
            choice_key, key = jax.random.split(key)
            legal = stacked(env.get_avail_actions(state))
            allowed = legal | (taste[-1] < 0)  # some teams ignore the mask, as the original lets them
            actions = jax.random.categorical(choice_key, jnp.where(allowed, taste, -jnp.inf))
            seen, after, rewards, dones, _ = env.step_env(
                key, state, dict(zip(env.agents, actions, strict=True))
            )
            return after, dict(
                before=state,
                after=after,
                obs_before=stacked(env.get_obs(state)),
                legal_before=legal,
                actions=actions,
                draws=cooldown_draws(key),
                obs=stacked(seen),
                state=seen["world_state"],
                rewards=stacked(rewards),
                done=dones["__all__"],
            )

        return jax.lax.scan(step, start, jax.random.split(key, STEPS))[1]

    def everything(start_keys, play_keys, tastes):
        starts = jax.vmap(env.reset)(start_keys)[1]
        first = jax.tree.map(lambda leaf: leaf[:BATTLES], starts)
        # So that every map has wins and time-outs, some enemies start wounded and some clocks late.
        battle, number = first.state, np.arange(BATTLES)
        wounded = (number % 3 == 1)[:, None] & (battle.unit_teams == 1)
        health = jnp.where(wounded, 7.0, battle.unit_health)
        clock = np.where(number % 5 == 2, env.max_steps - 8, 0)
        first = first.replace(state=battle.replace(unit_health=health, step=battle.step + clock))
        return starts, jax.vmap(play)(play_keys, first, tastes)

    # Logits of the actions: focus fire from a standstill, wander, make for a wall, or ignore the mask.
    focus = 100 + 10 * np.arange(n_actions - units.FIRST_ATTACK)
    tastes = np.zeros((4, n_actions), np.float32)
    tastes[0] = 0, 0, 0, 0, 9, *focus
    tastes[1] = 0, 1, 0, 0, 0, *focus
    tastes[2, units.NORTH] = 2
    tastes[3, units.EAST], tastes[3, -1] = 2, -0.1
    keys = np.random.default_rng(1).integers(2**32, size=(STARTS + BATTLES, 2), dtype=np.uint32)
    flags = FAST_COMPILE | (OLDER_JAX if jax.__version_info__ < (0, 11) else {})
    compiled = jax.jit(everything, compiler_options=flags)
    starts, played = jax.device_get(compiled(keys[:STARTS], keys[STARTS:], tastes[np.arange(BATTLES) % 4]))
    assert played["done"].any(axis=1).all()
    in_battle = played["done"].cumsum(axis=1) - played["done"] == 0
    first = np.broadcast_to(
        played["before"].state.unit_positions[:, :1], played["before"].state.unit_positions.shape
    )
    steps = jax.tree.map(lambda leaf: leaf[in_battle], {**played, "first_positions": first})
    return SimpleNamespace(**steps, starts=starts, n_allies=env.num_allies)


@pytest.fixture(scope="module", params=CASES)
def original(request):
    """Every step of the recorded battles as one batch, and a way to make a twin in the states before them."""
    name, options = request.param
    steps = record(name, options)
    steps.name, steps.rows = name, np.arange(len(steps.done))
    steps.make_twin = functools.partial(Smax, map=name, **options)
    return steps


def twin_before(original):
    from marl_envs.adapters.jaxmarl.families import battle_records

    twin = original.make_twin(len(original.rows))
    twin.battles[:] = battle_records(original.before, original.n_allies)
    twin.battles["goal_x"], twin.battles["goal_y"] = np.moveaxis(32 - original.first_positions, -1, 0)
    twin.clock[:] = original.before.state.step
    return twin


def all_actions(original):
    """Both teams' actions `[steps, N]`, from what the next state remembers of them."""
    after = original.after.state
    along = after.prev_movement_actions @ np.array([[0, 1], [1, 0], [0, -1], [-1, 0]]).T
    moves = np.where(along.max(axis=-1) > 0.5, along.argmax(axis=-1), units.STOP)
    actions = np.where(after.prev_attack_actions, after.prev_attack_actions, moves).astype(np.int32)
    np.testing.assert_equal(actions[:, : original.n_allies], original.actions)
    return actions


def test_observations_and_masks_are_those_of_the_original(original):
    seen = twin_before(original).observe(original.rows, np.zeros(len(original.rows), bool))
    alive = original.before.state.unit_alive[:, : original.n_allies]
    np.testing.assert_equal(seen["alive"], alive)
    np.testing.assert_allclose(seen["obs"], original.obs_before, atol=1e-6)
    np.testing.assert_equal(seen["legal"][alive], original.legal_before[alive] == 1)
    assert (seen["legal"][~alive] == (np.arange(seen["legal"].shape[-1]) == 0)).all()


def test_a_step_leads_where_the_originals_does(original):
    actions, rows = all_actions(original), original.rows
    # The original draws for every tick. A dry run tells in which one each unit fires, if it does.
    dry = twin_before(original)
    dry.fight(rows, actions, np.full(actions.shape, 1 / 3))
    ticks_since = (dry.battles["reload_seconds"] - dry.battles["cooldown"]) / units.TICK_SECONDS
    tick = (units.TICKS - 1 - ticks_since.round().astype(int)).clip(0, units.TICKS - 1)
    draws = np.take_along_axis(original.draws, tick[:, None], axis=1)[:, 0].astype(np.float64)

    twin = twin_before(original)
    step = twin.fight(rows, actions, draws)
    after, n = original.after.state, original.n_allies
    np.testing.assert_equal(twin.battles["health"], after.unit_health)
    np.testing.assert_allclose(step.observation["state"], original.state, atol=1e-3)
    np.testing.assert_allclose(step.rewards.sum(axis=1), original.rewards[:, 0], atol=1e-6)
    going_on = ~step.terminated
    np.testing.assert_allclose(step.observation["obs"][going_on], original.obs[going_on], atol=1e-4)

    allies_live, enemies_live = after.unit_alive[:, :n].any(axis=1), after.unit_alive[:, n:].any(axis=1)
    np.testing.assert_equal(step.terminated, original.done)
    assert not step.truncated.any()
    won = allies_live & ~enemies_live
    assert step.metrics == {at: {"battle_won": won[at]} for at in np.flatnonzero(original.done)}
    assert won.any() and (original.done & allies_live & enemies_live).any() and not allies_live.all()


def test_the_enemy_chooses_as_the_originals_does(original):
    twin, n = twin_before(original), original.n_allies
    taken = all_actions(original)[:, n:]
    grid = (np.arange(120) + 0.5) / 120
    options = np.stack(
        [
            enemy.choose_actions(
                twin.battles, original.rows, original.actions, np.full(twin.battles.shape, draw)
            )
            for draw in grid
        ]
    )[..., n:]
    living = original.before.state.unit_alive[:, n:]
    options, taken = options[:, living], taken[living]
    assert (options == taken).any(axis=0).all()

    # Where the choice is random, each move is as frequent as the twin makes it, and so is its likeliest.
    random = (options != taken).any(axis=0)
    probabilities = np.stack([(options[:, random] == move).mean(axis=0) for move in range(4)])
    assert random.sum() > 20
    for move in [*range(4), probabilities.argmax(axis=0)]:
        p = probabilities[move, np.arange(random.sum())]
        assert abs((taken[random] == move).sum() - p.sum()) <= 4 * np.sqrt((p * (1 - p)).sum())


def test_starts_are_distributed_as_the_originals(original):
    twin, rows, n = original.make_twin(STARTS), np.arange(STARTS), original.n_allies
    twin.reset(rows, rows)
    ours, theirs = twin.battles, original.starts.state
    np.testing.assert_equal((ours["goal_x"], ours["goal_y"]), (32 - ours["x"], 32 - ours["y"]))
    np.testing.assert_equal(ours["health"], units.fresh_units()["max_health"][ours["kind"]])

    def summaries(positions, kinds):
        gaps = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)
        pairs = [gaps[:, 0, 1], gaps[:, 0, n], gaps[:, n, -1], np.sort(gaps[:, 0])[:, 1]]
        mirrored = abs(positions[:, 0, 1] - positions[:, n, 1]) < 1e-4
        same_kinds = [kinds[:, 0] == kinds[:, 1], kinds[:, 0] == kinds[:, n]]
        return np.float64([*positions.reshape(STARTS, -1).T, *kinds.T, *pairs, mirrored, *same_kinds])

    mine = summaries(np.stack([ours["x"], ours["y"]], axis=-1), ours["kind"])
    p_values = ks_2samp(
        mine, summaries(theirs.unit_positions, theirs.unit_types), axis=1, method="asymp"
    ).pvalue
    assert p_values.min() > 1e-3 / len(p_values)
