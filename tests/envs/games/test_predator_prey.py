"""The rules of predator-prey, on boards drawn in text: digits are predators and `*` is prey."""

import numpy as np
import pytest

from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.games import GAMES
from marl_envs.team import open_env

STAY, UP, DOWN, LEFT, RIGHT, CATCH = range(6)


def play(board, *choices, copies=1, **args):
    """One step from a board whose rows are separated by spaces, with a different seed in each copy."""
    grid = np.array([list(row) for row in board.split()])
    places = np.concatenate([np.argwhere(grid == mark) for mark in [*map(str, range(len(choices))), "*"]])
    env = GAMES["predator_prey"].batched(
        copies, predators=len(choices), prey=board.count("*"), field_size=grid.shape, sight=1, **args
    )
    rows = np.arange(copies)
    env.reset(rows, rows)
    env.world["cells"][:] = ((places + 1) @ [grid.shape[1] + 2, 1])[:, None]
    return env.step(rows, {"actions": np.tile(np.int32(choices)[:, None], (copies, 1, 1))})


@pytest.mark.parametrize(
    ("board", "choices", "reward", "alive"),
    [
        ("0*1 ... 23*", (CATCH, CATCH, STAY, STAY), 10, [2, 3]),
        ("0*1 ... 23*", (CATCH, STAY, STAY, STAY), -2, [0, 1, 2, 3]),
        ("0*1 ... 23*", (CATCH, STAY, STAY, CATCH), -4, [0, 1, 2, 3]),
        ("0*1 ... 23*", (CATCH, CATCH, STAY, CATCH), 8, [2, 3]),
        ("0*1 2.3 ..*", (STAY, STAY, CATCH, STAY), 0, [0, 1, 2, 3]),  # a diagonal is not next to it
        ("0*1*2 3....", (CATCH, CATCH, CATCH, STAY), 8, [2, 3]),  # 1 helps with one prey only
        ("*0*1 23..", (CATCH, CATCH, STAY, STAY), 10, [2, 3]),
        ("0*1 .2. 34*", (CATCH, CATCH, CATCH, STAY, STAY), 10, [3, 4]),
    ],
)
def test_catches_and_lone_attempts(board, choices, reward, alive):
    step = play(board, *choices)
    assert step.rewards[0].tolist() == [reward] * len(choices)
    assert np.flatnonzero(step.observation["alive"][0]).tolist() == alive
    assert not step.terminated[0]


@pytest.mark.parametrize(("board", "choices"), [("0*1 2.*", (CATCH, CATCH, STAY)), ("0*1 23.", (5, 5, 0, 0))])
def test_ends_when_no_catch_is_left(board, choices):
    step = play(board, *choices, max_cycles=1)
    assert (step.terminated[0], step.truncated[0]) == (True, False)


def test_view_mask_and_state_follow_the_board():
    observation = play("*0. 1..", STAY, STAY).observation
    view = observation["obs"][0, 0].reshape(3, 3, 2)
    assert view[..., 0].tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert view[..., 1].tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert np.flatnonzero(observation["legal"][0, 0]).tolist() == [STAY, DOWN, RIGHT, CATCH]
    state = play("*0. 1..", DOWN, LEFT).observation["state"].reshape(2, 3, 2)
    assert state[..., 0].tolist() == [[0, 0, 0], [1, 1, 0]]


def test_a_contested_cell_goes_to_either_and_prey_flee_evenly():
    state = play("0.1... ....*. ......", RIGHT, LEFT, copies=4000).observation["state"]
    share = state.reshape(-1, 3, 6, 2).mean(axis=0)
    np.testing.assert_allclose(share[0, :3, 0], [0.5, 1, 0.5], atol=0.03)
    np.testing.assert_allclose(share[[0, 2, 1, 1], [4, 4, 3, 5], 1], 0.25, atol=0.03)


def test_random_play_keeps_count_and_earns_at_most_forty():
    env = open_env(EnvConfig("games/predator_prey", {"punishment": 0}, team_reward="mean"), 32)
    rows, rng, returns = np.arange(32), np.random.default_rng(0), np.zeros(32)
    observation = env.reset(rows, rows)
    while len(rows):
        step = env.step(rows, random_actions(env.spec, observation, rng))
        returns[rows] += step.reward
        predators, prey = step.observation["state"].reshape(len(rows), 100, 2).sum(axis=1).T
        np.testing.assert_array_equal(prey, 8 - returns[rows] / 10)
        going = ~step.terminated
        np.testing.assert_array_equal(predators[going], step.observation["alive"].sum(axis=1)[going])
        going &= ~step.truncated
        rows, observation = rows[going], {key: array[going] for key, array in step.observation.items()}
    assert 0 < returns.max() <= 40
