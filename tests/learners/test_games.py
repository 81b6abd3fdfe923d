"""The papers' results on the small games, at default settings. `pytest -m slow -s` prints the tables."""

import numpy as np
import pytest
import tensorflow as tf

import marl
from marl.learners import TeamValues
from marl.update.updater import example_batch
from marl_envs.games import GAMES
from tests.mixers.support import saved_learner
from tests.support import tensors

pytestmark = pytest.mark.slow

SEEDS = range(1, 6)
UNIFORM = {"epsilon.end": 1, "team_reward": "mean", "progress": False}


def first_state_table(run, game, scratch):
    """Q_tot `[A, A]` in a game's first state, in raw reward units."""
    learner, env = saved_learner(run, scratch), GAMES[game]()
    observations, _ = env.reset(seed=0)
    batch = example_batch(learner)
    batch["obs"][:], batch["state"][:] = list(observations.values()), env.state()
    team = TeamValues(learner.networks, tensors(batch), training=False)
    table = np.zeros(learner.spec.team.action_sizes * 2)
    for joint in np.ndindex(table.shape):
        table[joint] = learner.in_reward_units(team.value(tf.constant([[joint]] * 2)))[0, 0, 0]
    return table


@pytest.mark.parametrize(
    ("settings", "solves"),
    [
        ({"algo": "vdn", "steps": 10_000}, False),
        ({"algo": "qmix", "steps": 10_000}, False),
        ({"algo": "qplex", "steps": 10_000}, True),
        ({"algo": "wqmix", "weighting": "optimistic", "steps": 5000}, True),
        ({"algo": "wqmix", "weighting": "central", "steps": 5000}, True),
        ({"algo": "qtran", "steps": 5000}, True),
    ],
    ids=["vdn", "qmix", "qplex", "ow_qmix", "cw_qmix", "qtran"],
)
def test_the_nonmonotonic_game(settings, solves, tmp_path):
    runs = [
        marl.train(env="games/nonmonotonic", seed=seed, out=tmp_path / str(seed), **UNIFORM, **settings)
        for seed in SEEDS
    ]
    returns = [run.metrics()[-1]["eval_return_mean"] for run in runs]
    table = first_state_table(runs[0], "nonmonotonic", tmp_path / "scratch")
    print(f"\n{settings} ends at {returns}. Seed 1 learned:\n{table.round(1)}")
    assert sum((value == 8) == solves for value in returns) >= 4


def test_qmix_learns_the_published_values_of_the_two_step_game(tmp_path):
    settings = {"algo": "qmix", "td_lambda": 0, "gamma": 0.99, "steps": 10_000, "seed": 1}
    run = marl.train(env="games/two_step", out=tmp_path / "run", **UNIFORM, **settings)
    table = first_state_table(run, "two_step", tmp_path / "scratch")
    # In raw units a value is right on average over an episode's two steps. The first has half a step more
    # of the mean reward to come, which under uniform play is (7 + 10 / 4) / 4.
    table += 0.99 / 2 * 2.375
    print(f"\nQMIX's values of the first state:\n{table.round(2)}")
    np.testing.assert_allclose(table, [[6.93, 6.93], [7.92, 7.92]], atol=0.2)
    assert run.metrics()[-1]["eval_return_mean"] == 8
