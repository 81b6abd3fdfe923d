"""`fast/rware` against the installed package, over whole episodes, and its rules on small floors."""

import copy
import itertools

import gymnasium
import networkx
import numpy as np
import pytest
import rware
from scipy.stats import chisquare

from marl_envs import InputError, uniform
from marl_envs.fast.rware import Warehouse
from marl_envs.fast.rware.floor import DOWN, FORWARD, LEFT, REQUESTED, RIGHT, SHELF, TOGGLE_LOAD, UP
from tests.envs.support import ROW, choose, one

CROWDED = {"layout": "xx.x\nx..x\n.gg.", "request_queue_size": 3}
slow = pytest.mark.slow
CASES = [
    ("tiny-2ag", {}),
    ("tiny-2ag", CROWDED | {"n_agents": 3, "max_steps": 300, "reward_type": rware.RewardType.GLOBAL}),
    ("tiny-2ag", CROWDED | {"n_agents": 8, "max_steps": 200, "reward_type": rware.RewardType.TWO_STAGE}),
    ("small-4ag-hard", {"sensor_range": 2, "normalised_coordinates": True, "max_inactivity_steps": 60}),
    *(
        pytest.param(f"{size}-{n}ag{difficulty}", {}, marks=slow)
        for size, n, difficulty in itertools.product(
            ("tiny", "small", "medium", "large"), (2, 4, 8), ("-easy", "", "-hard")
        )
    ),
    *(pytest.param(name, {}, marks=slow) for name in ("tiny-1ag-hard", "medium-6ag", "large-19ag")),
]


class TwinsRequests:
    """Stands in for the original's generator, and requests the shelves that the twin's draws pick."""

    def __init__(self, seed, start):
        self.draws = uniform(np.array([seed]), 4, start)[:, 0].tolist()

    def choice(self, candidates):
        in_rows = sorted(candidates, key=lambda shelf: (shelf.y, shelf.x))
        return in_rows[int(self.draws.pop(0) * len(candidates))]


def copy_state(real, twin):
    twin.shelves[0] = 0
    for shelf in real.shelfs:
        twin.shelves[0, shelf.y, shelf.x] = REQUESTED if shelf in real.request_queue else SHELF
    twin.robots[0] = [(a.x, a.y, a.dir.value, bool(a.carrying_shelf), a.has_delivered) for a in real.agents]


def porter(real, robot, rng):
    """Fetches a requested shelf, takes it to a goal and puts it down, with a good many random moves."""
    load = robot.carrying_shelf
    if rng.random() < 0.3 or not real.request_queue:
        return rng.choice([0, 1, 1, 1, 2, 3, 4])
    wanted = real.request_queue[robot.id % len(real.request_queue)]
    x, y = real.goals[0] if load in real.request_queue else (wanted.x, wanted.y)
    if load in real.request_queue and robot.y < real.grid_size[0] - 1:  # out of the block, then down
        x, y = (robot.x, y) if robot.x % 3 == 0 else (3 * round(robot.x / 3), robot.y)
    if (x, y) == (robot.x, robot.y) or (
        load and load not in real.request_queue and not real.highways[robot.y, robot.x]
    ):
        return TOGGLE_LOAD
    heading = (RIGHT if x > robot.x else LEFT) if x != robot.x else (DOWN if y > robot.y else UP)
    return FORWARD if robot.dir.value == heading else 2


def in_given_order(graph, nodes):
    """`subgraph` with the graph's order of nodes, which networkx drops for a set's when they are few."""
    return networkx.subgraph_view(graph, filter_node=lambda node: node in nodes)


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
def test_episodes_are_those_of_the_original(name, changes, monkeypatch):
    args = gymnasium.spec(f"rware-{name}-v2").kwargs | changes
    real, twin, rng = rware.warehouse.Warehouse(**args), Warehouse(1, **args), np.random.default_rng(0)
    if args["n_agents"] > 3:  # ties between robots would follow the hashes of their cells
        monkeypatch.setattr(networkx.DiGraph, "subgraph", in_given_order)
    seen, _ = real.reset(seed=1)
    twin.reset(ROW, np.array([5]))
    copy_state(real, twin)
    np.testing.assert_equal(twin.observe(ROW)["obs"][0], seen)
    mirror, done, total = copy.deepcopy(twin), False, 0.0
    while not done:
        actions = [porter(real, robot, rng) for robot in real.agents]
        real.np_random = TwinsRequests(5, len(real.goals) * twin.clock[0])
        seen, rewards, done, _, _ = real.step(actions)
        step = twin.step(ROW, choose(*actions))
        np.testing.assert_allclose(step.observation["obs"][0], seen, atol=1e-6)
        assert (step.rewards[0].tolist(), step.terminated[0], step.truncated[0]) == (rewards, False, done)
        copy_state(real, mirror)
        assert (twin.shelves == mirror.shelves).all() and (twin.robots == mirror.robots).all()
        total += sum(rewards)
    assert total > 0 or name != "tiny-2ag"


def test_the_spec_and_the_picture_are_the_originals():
    with one("rware:rware-tiny-2ag-v2") as original, one("fast/rware") as twin:
        assert twin.spec == original.spec
        original.reset(ROW, ROW)
        copy_state(original._batch.adapters[0].core, twin._batch)
        np.testing.assert_equal(twin.render(0), original.render(0))


def test_the_original_takes_the_reward_type_by_name_too():
    with one("rware:rware-tiny-2ag-v2", args={"reward_type": "two_stage"}) as original:
        assert original._batch.adapters[0].core.reward_type is rware.RewardType.TWO_STAGE
    with pytest.raises(InputError, match="Did you mean 'global'"):
        one("rware:rware-tiny-2ag-v2", args={"reward_type": "globl"})


def test_starts_are_uniform_as_in_the_original():
    env, rows = Warehouse(5000, n_agents=3), np.arange(5000)
    env.reset(rows, rows)
    cells = env.robots["y"] * 10 + env.robots["x"]
    assert (np.diff(np.sort(cells), axis=1) > 0).all()
    assert ((env.shelves > 0) == ~env.floor.aisles).all()
    requested = env.shelves[:, ~env.floor.aisles] == REQUESTED
    assert (requested.sum(axis=1) == 3).all()
    per_cell = [np.bincount(own, minlength=110) for own in cells.T]
    for counts in (*per_cell, np.bincount(env.robots["direction"].ravel()), requested.sum(axis=0)):
        assert chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(
    ("robots", "expected"),
    [
        ([(0, 0, RIGHT), (1, 0, LEFT)], [(0, 0), (1, 0)]),
        ([(2, 0, LEFT), (0, 0, RIGHT)], [(1, 0), (0, 0)]),
        ([(0, 0, RIGHT), (2, 0, LEFT), (3, 0, LEFT)], [(0, 0), (1, 0), (2, 0)]),
        (
            [(0, 0, RIGHT), (1, 0, DOWN), (1, 1, LEFT), (0, 1, UP), (2, 0, LEFT)],
            [(1, 0), (1, 1), (0, 1), (0, 0), (2, 0)],
        ),
    ],
    ids=["no swap", "a tie goes to the first", "the longer line wins", "a ring turns"],
)
def test_who_gives_way(robots, expected):
    env = Warehouse(1, n_agents=len(robots))
    env.robots[0] = [(*robot, False, False) for robot in robots]
    env.step(ROW, choose(*[FORWARD] * len(robots)))
    assert env.robots[0][["x", "y"]].tolist() == expected


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"shelf_columns": 4}, "must be odd"),
        ({"request_queue_size": 32}, "more than the floor's 32 shelves"),
        ({"n_agents": 111, "request_queue_size": 1}, "only 110 cells"),
        ({"layout": "xx\n.g."}, "lines of one length"),
        ({"layout": "xx\n.."}, "at least one g"),
        ({"reward_type": "team"}, "global, individual, two_stage"),
        ({"msg_bits": 2}, "no messages"),
        ({"max_steps": -1}, "max_steps must be a whole number"),
    ],
)
def test_bad_arguments_are_refused(args, message):
    with pytest.raises(InputError, match=message):
        Warehouse(1, **args)
