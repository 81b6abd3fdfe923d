import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.stats import chisquare

from marl_envs import InputError
from marl_envs.games import GAMES
from marl_envs.games.maze import BatchedMaze, carve


def neighbours(walls):
    """`[cells, 4]`: the cell that each action leads to."""
    size = len(walls) // 2
    return np.array(
        [
            [
                (y + dy) * size + x + dx if not walls[2 * y + 1 + dy, 2 * x + 1 + dx] else y * size + x
                for dy, dx in [(-1, 0), (1, 0), (0, -1), (0, 1)]
            ]
            for y, x in np.ndindex(size, size)
        ]
    )


def distances(ways):
    """Steps from each cell to the last."""
    return shortest_path(np.eye(len(ways))[ways].any(axis=1), unweighted=True)[:, -1]


def cells(observation):
    """Where the pictures show the agent."""
    white = (observation["obs_image0"][:, 0, 1::2, 1::2] == 255).all(axis=-1)
    assert (white.sum(axis=(1, 2)) == 1).all()
    return white.reshape(len(white), -1).argmax(axis=1)


def step(env, rows, actions):
    return env.step(rows, {"actions": np.broadcast_to(actions, rows.shape)[:, None, None]})


@pytest.mark.parametrize(("size", "layout"), [(2, 0), (7, 0), (7, 1), (12, 5)])
def test_one_path_joins_any_two_cells(size, layout):
    walls = carve(size, layout)
    assert np.isfinite(distances(neighbours(walls))).all()
    assert (~walls).sum() == size**2 + size**2 - 1
    assert size == 2 or (walls != carve(size, layout + 1)).any()


def test_starts_are_uniform_over_all_cells_but_the_goal():
    rows = np.arange(2000)
    counts = np.bincount(cells(BatchedMaze(2000).reset(rows, rows)), minlength=49)
    assert counts[-1] == 0
    assert chisquare(counts[:-1]).pvalue > 1e-3


def test_walls_stop_a_move_and_only_the_goal_pays():
    env, rows, ways = BatchedMaze(300), np.arange(300), neighbours(carve(7, 0))
    rng, at, ends = np.random.default_rng(0), cells(env.reset(rows, rows)), []
    for t in range(1, 99):
        actions = rng.integers(4, size=len(rows))
        result, at = step(env, rows, actions), ways[at, actions]
        going = at != 48
        assert result.terminated.tolist() == result.rewards[:, 0].tolist() == (~going).tolist()
        assert result.truncated.tolist() == (going & (t == 98)).tolist()
        assert not result.observation["obs_image0"][~going].any()
        rows, at = rows[going], at[going]
        assert (cells({"obs_image0": result.observation["obs_image0"][going]}) == at).all()
        ends.append((~going).sum())
    assert 0 < sum(ends) < 300


def test_the_default_maze_is_as_hard_as_documented():
    ways = neighbours(carve(7, 0))
    assert (distances(ways).max(), distances(ways)[:-1].mean()) == (18, pytest.approx(9.5, abs=0.05))
    ways[-1] = 48
    arrived = np.linalg.matrix_power(np.eye(49)[ways].mean(axis=1), GAMES["maze"]().max_cycles)[:-1, -1]
    assert arrived.mean() == pytest.approx(0.195, abs=5e-4)


@pytest.mark.parametrize("args", [{"size": 1}, {"size": [7, 7]}, {"layout": -1}, {"max_cycles": 0}], ids=str)
def test_bad_arguments_are_refused(args):
    with pytest.raises(InputError, match=f"env_args.{next(iter(args))} must be a whole number"):
        GAMES["maze"](**args)
