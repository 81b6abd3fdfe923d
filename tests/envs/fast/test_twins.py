"""Each twin against the installed original, as the toolkit sees both."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency, ks_2samp

from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.fast import TWINS
from marl_envs.team import open_env
from marl_envs.vector.build import Builder

LBF = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
CROWDED = {"field_size": (5, 5), "sight": 5, "players": 5, "max_num_food": 4, "force_coop": False}
CASES = [
    ("simple_spread", {}),
    ("simple_spread", {"N": 1, "max_cycles": 4}),
    ("simple_spread", {"N": 7, "local_ratio": 0.2}),
    ("simple_spread", {"continuous_actions": True, "max_cycles": 30}),
    ("simple_speaker_listener", {}),
    ("simple_speaker_listener", {"continuous_actions": True, "max_cycles": 10}),
    ("simple_reference", {}),
    ("simple_reference", {"continuous_actions": True, "local_ratio": 0.9, "max_cycles": 10}),
    ("foraging", {}),
    ("foraging", {"sight": 2}),
    ("foraging", CROWDED),
    ("foraging", {**CROWDED, "sight": 1, "penalty": 0.1, "observe_agent_levels": False}),
    ("foraging", {**CROWDED, "field_size": (7, 7), "sight": 3, "normalize_reward": False}),
    ("foraging", {"players": 3, "max_player_level": 4, "max_food_level": 3, "max_episode_steps": 9}),
]


def original(name, args):
    if name == "foraging":
        pytest.importorskip("lbforaging")
    return EnvConfig(env=LBF if name == "foraging" else f"mpe/{name}", args=args)


def place_particles(core, world):
    """Puts an MPE env into a twin's starting state. The twin has no body for a speaker."""
    movers = [agent for agent in core.world.agents if agent.movable]
    for bodies, points in ((movers, world["position"]), (core.world.landmarks, world["landmarks"])):
        for body, point in zip(bodies, points, strict=True):
            body.state.p_pos = point.copy()
    for agent, goal in zip(core.world.agents, np.ravel(world.get("goal", [])), strict=False):
        agent.goal_b = core.world.landmarks[goal]


def place_foragers(core, world):
    core.field[:] = 0
    np.add.at(core.field.reshape(-1), world["foods"], world["food_levels"])
    core._food_spawned = core.field.sum()
    for player, cell, level in zip(core.players, world["players"], world["player_levels"], strict=True):
        player.position, player.level = divmod(int(cell), core.cols), int(level)
    core._gen_valid_moves()


def play_both(name, args, count):
    """Steps the twin and the original from the same states to the end, comparing; gives the steps."""
    real, twin = Builder(original(name, args)).build(count), TWINS[name](count, **args)
    rows, rng = np.arange(count), np.random.default_rng(0)
    real.reset(rows, rows)
    observation = twin.reset(rows, rows)
    place = place_foragers if name == "foraging" else place_particles
    for row, adapter in enumerate(real.adapters):
        place(adapter.core, {key: array[..., row] for key, array in twin.world.items()})
    steps = []
    while len(rows):
        actions = random_actions(twin.spec, observation, rng)
        if "controls" in actions:
            actions["controls"] *= 1.5  # they arrive unclipped
        ours, theirs = twin.step(rows, actions), real.step(rows, actions)
        assert ours.observation.keys() == theirs.observation.keys()
        for key, array in ours.observation.items():
            np.testing.assert_allclose(array, theirs.observation[key], atol=1e-5, err_msg=key, strict=True)
        np.testing.assert_allclose(ours.rewards, theirs.rewards, rtol=1e-6, atol=1e-5)
        np.testing.assert_array_equal(ours.terminated, theirs.terminated)
        np.testing.assert_array_equal(ours.truncated, theirs.truncated)
        if name != "foraging":  # the joined observations, less their padding, are MPE's state
            own = [
                ours.observation["obs"][0, p.agent, p.start : p.stop]
                for p in twin.spec.parts
                if p.array == "obs"
            ]
            np.testing.assert_allclose(np.concatenate(own), real.adapters[rows[0]].state(), atol=1e-5)
        steps.append(ours)
        running = ~(ours.terminated | ours.truncated)
        rows, observation = rows[running], {key: array[running] for key, array in ours.observation.items()}
    return steps


@pytest.mark.parametrize(("name", "args"), CASES, ids=str)
def test_twin_has_the_originals_spec(name, args):
    with open_env(original(name, args), 1) as real:
        assert TWINS[name](1, **args).spec == real.spec


@pytest.mark.parametrize(("name", "args"), CASES, ids=str)
def test_twin_matches_the_original_step_for_step(name, args):
    steps = play_both(name, args, 12 if name == "foraging" else 4)
    rewards = np.concatenate([step.rewards for step in steps])
    if args.get("N") == 7:
        assert np.ptp(rewards, axis=1).any(), "no collision was compared"
    if args.get("players") == 5:
        assert (rewards > 0).any(), "no loading was compared"
        assert (rewards < 0).any() == ("penalty" in args)
    if args == CROWDED:
        assert any(step.terminated.any() for step in steps)
        assert steps[-1].truncated.any()


def test_last_food_on_the_last_step_is_a_termination():
    env, row = TWINS["foraging"](1, max_num_food=1, max_episode_steps=1), np.arange(1)
    env.reset(row, row)
    env.world["players"][:] = env.world["foods"] + [[-1], [1]]
    step = env.step(row, {"actions": np.full((1, 2, 1), 5, np.int32)})
    assert step.rewards.sum() == pytest.approx(1)
    assert (step.terminated[0], step.truncated[0]) == (True, False)


def first_observations(name, args, count):
    """Flattened first observations: `count` of the original, and many more of the twin."""
    row, rows = np.arange(1), np.arange(20_000)
    with open_env(original(name, args), 1) as real:
        theirs = np.concatenate([real.reset(row, row + seed)["obs"] for seed in range(count)])
    return theirs.reshape(count, -1), TWINS[name](len(rows), **args).reset(rows, rows)["obs"].reshape(
        len(rows), -1
    )


@pytest.mark.parametrize("name", ["simple_spread", "simple_speaker_listener", "simple_reference"])
def test_particles_start_as_in_the_original(name):
    theirs, ours = first_observations(name, {}, 1000)
    for column, (a, b) in enumerate(zip(theirs.T, ours.T, strict=True)):
        assert ks_2samp(a, b, method="asymp").pvalue > 1e-4, f"column {column}"
    varying = ours.std(axis=0, dtype=float) > 1e-6
    np.testing.assert_allclose(np.corrcoef(theirs.T[varying]), np.corrcoef(ours.T[varying]), atol=0.13)


@pytest.mark.parametrize("args", [{}, CROWDED], ids=str)
def test_foraging_starts_as_in_the_original(args):
    def features(obs):
        """Each column of the first player's view, and how far apart the foods and a player are."""
        things = obs.reshape(len(obs), args.get("players", 2), -1, 3)[:, 0].astype(int)
        gaps = abs(things[:, :1, :2] - things[:, [1, -1], :2]).sum(axis=2)
        return np.concatenate([things.reshape(len(obs), -1), gaps], axis=1).T + 1

    theirs, ours = map(features, first_observations("foraging", args, 2000 if not args else 300))
    for column, (a, b) in enumerate(zip(theirs, ours, strict=True)):
        assert set(a) <= set(b), f"column {column}"
        table = np.array([np.bincount(values, minlength=b.max() + 1) for values in (a, b)])
        assert chi2_contingency(table[:, table.any(axis=0)]).pvalue > 1e-4, f"column {column}"
