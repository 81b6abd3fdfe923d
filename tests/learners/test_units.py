"""No family's learning depends on the offset or the units of its rewards, or on the units of a reading.

One updater learns from the same batches several times, each time from the same start and in other units.
"""

from dataclasses import replace

import numpy as np
import pytest

from marl.batch import attach
from marl.kernels.backend import Native
from marl.networks import weights
from tests.learners.recommender.test_recommender import spec_of
from tests.support import PAIR, make_updater, random_batch, randomise, tensors

LENGTH = 3
TEAM = replace(PAIR, max_episode_steps=LENGTH)
ARMS = replace(TEAM, action_sizes=(), control_sizes=(1, 1))
FAMILIES = {
    "qmix": (TEAM, {"core": "none", "last_reward": True}),
    "pqn": (TEAM, {"epochs": 1, "minibatches": 1}),
    "mappo": (TEAM, {"core": "none", "epochs": 2, "minibatches": 1}),
    "a2c": (TEAM, {"core": "none"}),
    "impala": (TEAM, {"core": "none"}),
    "coma": (TEAM, {"core": "none", "critic_size": 8}),
    "maddpg": (ARMS, {"critic_size": 8}),
    "masac": (ARMS, {"critic_size": 8}),
    "muzero": (TEAM, {"unroll_steps": 2, "n_step": 2}),
    "unreal": (TEAM, {"core": "none", "reward_prediction": False}),  # whose classes its replay's tests cover
    "bc": (TEAM, {"dataset": "unread.h5"}),
    "icq": (TEAM, {"dataset": "unread.h5"}),
    "rec_dqn": (spec_of(), {"history_size": 3}),
}
CHANGES = [
    {"shift": -10},
    {"scale": 1e-7, "reading": 1e7},
    {"scale": 1e7, "shift": 3e7, "reading": 1e-7},
]


def experience(learner, seed, terminated, scale=1.0, shift=0.0, reading=1.0):
    """Episodes of one length. `reading` multiplies the first column of the observation and the state."""
    rng = np.random.default_rng(seed)
    batch = random_batch(learner, [LENGTH] * 8, seed=seed)
    batch = {key: array for key, array in batch.items() if ":" not in key}
    batch["terminated"][:, -1] = terminated
    batch["truncated"][:, -1] = not terminated
    batch["reward"][:] = np.round(batch["reward"] * 8) / 8 * scale + shift
    batch["last_reward"][:, 0] = shift  # in an env this is always 0, which only marks the start
    batch["last_reward"][:, 1:] = batch["reward"]
    if learner.config.on_transitions or learner.config.algo == "muzero":
        batch["weight"][:, 1:] = 0
    if "log_prob" in batch:
        batch["log_prob"][:] = np.log(1 / 3)
    if "policy" in batch:
        batch["policy"][:] = rng.dirichlet(np.ones(9), batch["mask"].shape)
    if learner.config.algo == "rec_dqn":
        batch["obs"][:] = rng.integers(1, 7, batch["obs"].shape)  # ids, which have no units
    else:
        batch["obs"][..., 0] *= reading
        batch["state"][..., 0] *= reading
    return attach(batch, {"uniform": batch}) if learner.config.algo == "unreal" else batch


def scores(learner, batch):
    agent = learner.networks["agent"]
    if learner.config.algo != "muzero":
        return agent.unroll(tensors(batch)).scores.numpy()
    root = agent.initial_inference(tensors({key: batch[key][:, 0] for key in agent.input_layout}))
    return np.column_stack([root["root_logits"], root["root_value"]])


def learn(updater, start, rate=0.01, **units):
    """Make three updates from the variables `start`, and give the scores on new experience."""
    learner = updater.learner
    weights.load(updater.state.variables, start, "the start")
    for seed in range(3):
        batch = experience(learner, seed, **units)
        if not learner.config.epoch_plan:
            updater.observe(batch)  # as on its way into replay
        updater.update(batch, [rate], 0.0)
    return scores(learner, experience(learner, 3, **units))


@pytest.mark.parametrize("algo", FAMILIES)
def test_offsets_and_units_change_nothing_that_is_learnt(algo):
    spec, settings = FAMILIES[algo]
    updater = make_updater(spec, eager=False, algo=algo, **settings)
    randomise(updater.learner.networks, std=0.1)
    start = weights.read(updater.state.variables)
    untrained = learn(updater, start, rate=0.0, terminated=False)
    for terminated in (False, True):
        plain = learn(updater, start, terminated=terminated)
        assert np.abs(plain - untrained).max() > 0.02
        for change in CHANGES:
            changed = learn(updater, start, terminated=terminated, **change)
            np.testing.assert_allclose(changed, plain, atol=2e-4, err_msg=f"{terminated=}, {change}")


def test_a_sentinel_reading_is_learnt_from_as_the_plain_kernels_do():
    found = []
    for kernels in ("native", "plain"):
        updater = make_updater(TEAM, algo="mappo", kernels=kernels, **FAMILIES["mappo"][1])
        assert isinstance(updater.state.backend, Native) == (kernels == "native")
        for seed in range(2):
            batch = experience(updater.learner, seed, terminated=False)
            batch["obs"][seed, 1, :, 0] = batch["state"][seed, 1, 0] = 1e30
            updater.update(batch, [0.01], 0.0)
        found.append(scores(updater.learner, batch))
    assert np.isfinite(found).all() and np.ptp(found[0][..., 0]) > 0.01
    np.testing.assert_allclose(*found, atol=1e-4)
