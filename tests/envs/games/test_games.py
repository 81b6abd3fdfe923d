"""The games' payoffs, and their PettingZoo form."""

import itertools

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from marl_envs import EnvError, InputError
from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.games import GAMES
from marl_envs.team import open_env

CUBE = np.arange(24).reshape(2, 3, 4).tolist()
ARGS = {"matrix": {"payoffs": CUBE}, "predator_prey": {"field_size": (5, 5), "max_cycles": 30}}


def make(name):
    return GAMES[name](**ARGS.get(name, {}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", GAMES)
def test_passes_pettingzoos_own_tests(name):
    parallel_api_test(make(name))
    parallel_seed_test(lambda: make(name))
    env = make(name)
    observations, _ = env.reset(seed=0)
    assert all(env.observation_space(agent).contains(value) for agent, value in observations.items())
    assert env.state_space.contains(env.state())


@pytest.mark.parametrize("name", GAMES)
def test_batched_and_pettingzoo_forms_agree(name):
    batched = open_env(EnvConfig(f"games/{name}", ARGS.get(name, {}), team_reward="mean"), 6)
    plain = open_env(EnvConfig(lambda: make(name), team_reward="mean"), 6)
    assert batched.spec == plain.spec
    rows, rng = np.arange(6), np.random.default_rng(0)
    observation = batched.reset(rows, rows)
    np.testing.assert_equal(observation, plain.reset(rows, rows))
    while len(rows):
        actions = random_actions(batched.spec, observation, rng)
        step = batched.step(rows, actions)
        np.testing.assert_equal(vars(step), vars(plain.step(rows, actions)))
        running = ~(step.terminated | step.truncated)
        rows, observation = rows[running], {key: array[running] for key, array in step.observation.items()}


@pytest.mark.parametrize(
    ("name", "args", "table"),
    [
        ("nonmonotonic", {}, [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]),
        ("climbing", {}, [[11, -30, 0], [-30, 7, 0], [0, 6, 5]]),
        ("penalty", {}, [[-100, 0, 10], [0, 2, 0], [10, 0, -100]]),
        ("penalty", {"k": -25}, [[-25, 0, 10], [0, 2, 0], [10, 0, -25]]),
        ("matrix", {"payoffs": CUBE}, CUBE),
        ("matrix", {"payoffs": [0.5, -1]}, [0.5, -1]),
    ],
)
def test_every_agent_is_paid_the_tables_entry(name, args, table):
    env = GAMES[name](**args)
    assert env.payoffs.tolist() == table
    for joint, payoff in np.ndenumerate(table):
        env.reset()
        _, rewards, terminations, truncations, _ = env.step(dict(zip(env.agents, joint, strict=True)))
        assert list(rewards.values()) == [payoff] * len(joint)
        assert all(terminations.values())
        assert not any(truncations.values())


@pytest.mark.parametrize(
    ("payoffs", "message"),
    [
        (None, "needs a table"),
        ([[1, 2], [3]], "differ in length"),
        ([[1, "2"]], "table of numbers"),
        ([[1, None]], "table of numbers"),
        ([[]], "table of numbers"),
        (3, "table of numbers"),
        ([[1, float("nan")]], r"nan at \[0, 1\]"),
        ([1e300], "finite"),
    ],
)
def test_bad_tables_are_refused(payoffs, message):
    with pytest.raises(InputError, match=message):
        GAMES["matrix"](payoffs=payoffs)


@pytest.mark.parametrize(
    ("moves", "paid"),
    [
        ("00 00 11", [1, 1, 4]),
        ("00 00 01", [1, 1, 1]),
        ("11 11 11", [1, 1, 1]),
        ("11 11 00", [1, 1, 0]),
        ("00 11", [1, 0]),
        ("01", [0]),
    ],
)
def test_multi_step_pays_for_keeping_to_a_branch(moves, paid):
    env = GAMES["multi_step"](steps=3)
    env.reset()
    steps = [env.step({"agent_0": int(a), "agent_1": int(b)}) for a, b in moves.split()]
    assert [step[1]["agent_0"] for step in steps] == paid
    assert [step[2]["agent_0"] for step in steps] == [False] * (len(paid) - 1) + [True]


@pytest.mark.parametrize(("pick", "ignored"), list(itertools.product((0, 1), repeat=2)))
def test_two_step_first_agent_picks_the_table(pick, ignored):
    env = GAMES["two_step"]()
    for (a, b), payoff in np.ndenumerate([[0, 1], [1, 8]] if pick else [[7, 7], [7, 7]]):
        observations, _ = env.reset()
        assert observations["agent_1"].tolist() == [1, 0, 0]
        observations, rewards, *_ = env.step({"agent_0": pick, "agent_1": ignored})
        assert observations["agent_1"].tolist() == env.state().tolist() == [0, 1 - pick, pick]
        assert list(rewards.values()) == [0, 0]
        _, rewards, terminations, *_ = env.step({"agent_0": a, "agent_1": b})
        assert list(rewards.values()) == [payoff] * 2
        assert all(terminations.values())


def test_misuse_of_the_pettingzoo_form_is_named():
    env = GAMES["climbing"]()
    with pytest.raises(EnvError, match="reset"):
        env.step({})
    env.reset()
    with pytest.raises(EnvError, match="'agent_1' is -1"):
        env.step({"agent_0": 0, "agent_1": -1})
    with pytest.raises(InputError, match="render modes"):
        GAMES["predator_prey"](render_mode="human")


def test_unseeded_resets_differ_but_follow_the_last_seed():
    def states():
        env = GAMES["predator_prey"]()
        return [(env.reset(seed=seed), env.state().tobytes())[1] for seed in (3, None, None)]

    assert len(set(states())) == 3
    assert states() == states()
