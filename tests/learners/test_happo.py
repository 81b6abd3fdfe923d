import itertools
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import marl
from marl_envs import TeamSpec
from tests.learners.fixed_heads import BARE, fix, one_step
from tests.support import (
    PAIR,
    loss_inputs,
    make_config,
    make_learner,
    make_updater,
    means,
    random_batch,
)

GAME = TeamSpec(agents=("a", "b"), obs_size=1, action_sizes=(2,), max_episode_steps=1)
PAYOFFS = np.float32([[0, 2], [2, -1]])


def after_one_round(algo, seed):
    """Both agents start with P(0) = 0.7, and take full steps on a batch that has exactly those odds."""
    settings = {
        "epochs": 150,
        "minibatches": 1,
        "clip": 100,
        "entropy": 0,
        "lr": 0.1,
        "reward.standardise": False,
        "normalise_advantages": False,
    }
    settings |= {"core": "none", "layers": 0, "sharing": "none", "value_weight": 0, "normalise_values": False}
    updater = make_updater(GAME, eager=False, algo=algo, seed=seed, **settings)
    agent, start = updater.learner.networks["agent"], np.log([0.7, 0.3])
    for tower in agent.towers:
        tower.head.bias.assign(start)
    batch = random_batch(updater.learner, [1] * 100)
    batch["actions"][:, 0, :, 0] = list(itertools.product([0] * 7 + [1] * 3, repeat=2))
    batch["reward"][:, 0] = PAYOFFS[tuple(batch["actions"][:, 0, :, 0].T)]
    batch["obs"][:], batch["logits"][:], batch["terminated"][:] = 0, start, True
    updater.update(batch, [0.1], 0.0)
    return PAYOFFS[tuple(np.argmax(tower.head.bias) for tower in agent.towers)]


def test_simultaneous_updates_land_on_minus_one_and_happos_on_two():
    assert (after_one_round("mappo", 0), after_one_round("happo", 0)) == (-1, 2)


def test_an_advantage_is_weighted_by_the_ratios_of_the_agents_that_have_moved():
    learner = make_learner(algo="happo", normalise_advantages=False, **BARE)
    fix(learner, np.log([2, 1, 1]), 0)  # the first agent's ratio is 1.5
    second = learner.networks["agent"].towers[1].head
    second.kernel.assign(tf.zeros_like(second.kernel))
    batch = learner.prepare(loss_inputs(one_step(learner, [2])))
    batch |= learner.before_turns(batch)
    losses = []
    for turn in learner.stages()[1:]:
        own = learner.turn_batch(batch, turn.group)
        assert own["obs"].shape[2] == 1
        losses.append(float(means(learner, own, turn.loss)["loss"]))
        batch |= learner.after_turn(own, turn.group)
    assert losses == pytest.approx([-1.2 * 2, -1.5 * 2])


@pytest.mark.parametrize(("algo", "other"), [("happo", "mappo"), ("hasac", "masac")])
def test_one_shared_actor_is_refused(algo, other):
    for sharing in ("all", "groups"):
        with pytest.raises(
            marl.InputError, match=f"{algo} would be {other}. Use {other}, or `sharing: none`"
        ):
            make_config(algo=algo, sharing=sharing).resolved(PAIR)
    assert make_config(algo=algo, sharing="groups").resolved(replace(PAIR, groups=(0, 1))).sharing == "groups"
