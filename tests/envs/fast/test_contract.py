"""The promises of the batched interface, for every built-in env and for the documented example."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

from marl_envs import InputError, draws
from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.fast import TWINS
from marl_envs.games import GAMES
from marl_envs.team import open_env

BATCHED = TWINS | {name: game.batched for name, game in GAMES.items()}
CASES = [(name, {}) for name in BATCHED if name != "matrix"] + [
    ("matrix", {"payoffs": np.arange(24).reshape(2, 3, 4).tolist()}),
    ("simple_spread", {"N": 10}),
    ("simple_speaker_listener", {"continuous_actions": True}),
    ("simple_reference", {"continuous_actions": True}),
    ("foraging", {"sight": 2, "field_size": [5, 9], "force_coop": False}),
    ("predator_prey", {"field_size": [4, 6]}),
]


def episodes(env, rows, seeds, script=None):
    """Plays until one row ends, at most 20 steps. Gives all the arrays that came out, and the actions."""
    rng = np.random.default_rng(0)
    outputs, actions = [env.reset(rows, seeds)], []
    for t in range(len(script) if script else 20):
        actions.append(script[t] if script else random_actions(env.spec, outputs[-1], rng))
        step = env.step(rows, actions[-1])
        outputs.append({**step.observation, "rewards": step.rewards, "terminated": step.terminated})
        if (step.terminated | step.truncated).any():
            break
    return outputs, actions


def pick(dicts, rows):
    return [{key: array[rows] for key, array in arrays.items()} for arrays in dicts]


@pytest.mark.parametrize(("name", "args"), CASES, ids=str)
def test_an_episode_depends_only_on_its_seed_and_actions(name, args):
    rows, seeds = np.arange(4), np.array([7, 2**31 - 1, 0, 99])
    outputs, actions = episodes(BATCHED[name](4, **args), rows, seeds)
    alone, _ = episodes(BATCHED[name](1, **args), rows[:1], seeds[[1]], pick(actions, [1]))
    np.testing.assert_equal(alone, pick(outputs, [1]))

    env = BATCHED[name](5, **args)
    env.reset(rows[:1], seeds[:1])
    for used, which in (([1, 4], [3, 0]), ([1, 2, 3], [2, 1, 0])):
        again, _ = episodes(env, np.array(used), seeds[which], pick(actions, which))
        np.testing.assert_equal(again, pick(outputs, which))
    waited = env.step(rows[:1], pick(actions, [0])[0])
    np.testing.assert_equal(waited.observation, {key: outputs[1][key][:1] for key in waited.observation})


@pytest.mark.parametrize(("name", "args"), CASES, ids=str)
def test_arrays_fit_the_spec_and_belong_to_the_caller(name, args):
    env, rows = BATCHED[name](3, **args), np.arange(3)
    outputs, _ = episodes(env, rows, rows)
    for observation in outputs:
        for key, (shape, dtype) in env.spec.observation_layout().items():
            assert (observation[key].shape, observation[key].dtype) == ((3, *shape), dtype)
    arrays = [array for output in outputs[-2:] for array in output.values()]
    kept = [own for own in getattr(env, "world", vars(env)).values() if isinstance(own, np.ndarray)]
    assert kept
    for i, array in enumerate(arrays):
        assert not any(np.shares_memory(array, other) for other in [*arrays[:i], *kept])


@pytest.mark.parametrize(("name", "args"), CASES, ids=str)
def test_no_rows_give_empty_arrays(name, args):
    env, rows = BATCHED[name](2, **args), np.arange(2)
    actions = random_actions(env.spec, env.reset(rows, rows), np.random.default_rng(0))
    assert len(env.reset(rows[:0], rows[:0])["alive"]) == 0
    assert env.step(rows[:0], pick([actions], rows[:0])[0]).rewards.shape == (0, env.spec.n_agents)


@pytest.mark.parametrize("name", [*TWINS, "predator_prey", "maze"])
def test_pictures_show_their_own_row(name):
    env = BATCHED[name](3)
    env.reset(np.arange(3), np.array([1, 2, 1]))
    first, second, third = (env.render(row) for row in range(3))
    size = {"rware": (352, 320), "smax": (640, 640), "overcooked": (320, 400)}.get(name, (400, 400))
    assert (first.shape, first.dtype) == ((*size, 3), np.uint8)
    assert (first != second).any()
    assert (first == third).all()


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        *((name, {"curriculum": True}, "env_args.curriculum is not supported") for name in BATCHED),
        ("simple_spread", {"max_cycle": 5}, "Did you mean 'max_cycles'"),
        ("simple_spread", {"N": 0}, "N must be a whole number of at least 1"),
        ("simple_spread", {"N": 2.5}, "N must be a whole number"),
        ("simple_spread", {"continuous_actions": "no"}, "true or false"),
        ("simple_reference", {"local_ratio": 2}, "between 0 and 1"),
        ("foraging", {"grid_observation": True}, "grid_observation is not supported"),
        ("foraging", {"field_size": 8}, "a height and a width"),
        ("foraging", {"field_size": [2, 8]}, "at least 3"),
        ("foraging", {"field_size": [3, 3], "players": 9}, "no room"),
        ("foraging", {"max_player_level": [1, 2]}, "max_player_level must be a whole number"),
        ("foraging", {"min_food_level": 3, "max_food_level": 2}, "max_food_level .* at least 3"),
        ("foraging", {"min_food_level": 3, "force_coop": False}, "min_food_level is above 2"),
        ("predator_prey", {"field_size": [3, 5]}, "do not fit"),
        ("predator_prey", {"punishment": 2}, "give -2"),
        ("penalty", {"k": float("nan")}, "finite number"),
        ("climbing", {"payoffs": [[1]]}, "takes no arguments"),
    ],
)
def test_bad_arguments_are_refused(name, args, message):
    with pytest.raises(InputError, match=message):
        BATCHED[name](1, **args)


def test_draws_are_uniform_and_unrelated_across_seeds_and_counters():
    numbers = draws.uniform(np.arange(20_000), 6)
    assert kstest(numbers.ravel(), "uniform").pvalue > 1e-3
    neighbours = np.concatenate([numbers[:, 1:], numbers[:, :-1]])
    np.testing.assert_allclose(np.corrcoef(neighbours), np.eye(12), atol=0.03)
    np.testing.assert_equal(draws.uniform(np.arange(2), 2, start=np.array([4, 4])), numbers[4:, :2])


def test_distinct_draws_are_uniform_over_arrangements():
    picks = draws.distinct(draws.uniform(np.arange(12_000), 3), 5)
    arrangements, counts = np.unique(picks, axis=1, return_counts=True)
    assert all(len(set(column)) == 3 and max(column) < 5 for column in arrangements.T)
    assert len(counts) == 5 * 4 * 3
    assert chisquare(counts).pvalue > 1e-3


def test_the_documented_example_runs(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "builtin-envs.md").read_text(encoding="utf-8")
    (tmp_path / "meet.py").write_text(re.search(r"```python\n(# meet\.py\n.*?)```", page, re.DOTALL)[1])
    rows = np.arange(5)
    with open_env(EnvConfig(env=f"{tmp_path / 'meet.py'}:Meet", args={"length": 5}), 5) as env:
        observation, ends = env.reset(rows, rows), []
        while len(rows):
            towards_middle = 1 - np.sign(observation["obs"] - 0.5).astype(np.int32)
            step = env.step(rows, {"actions": towards_middle})
            assert not step.truncated.any()
            ends += step.reward[step.terminated].tolist()
            rows, (observation,) = rows[~step.terminated], pick([step.observation], ~step.terminated)
    assert ends == [2.0] * 5
