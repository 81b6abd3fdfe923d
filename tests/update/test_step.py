"""A call's updates: their minibatches, and the same weights from XLA's loop as from the graph's."""

import numpy as np
import pytest
import tensorflow as tf

from marl.config.resolved import Epochs
from marl.networks import weights
from marl.update.minibatches import shuffled
from tests.support import make_updater, random_batch

SEED = tf.constant([1, 2], tf.int64)


def numbered(lengths):
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    obs = 10 * np.arange(len(lengths))[:, None] + np.arange(max(lengths) + 1)
    return {"mask": tf.constant(mask), "weight": tf.constant(mask, tf.float32), "obs": tf.constant(obs)}


def test_each_epoch_has_each_step_once_with_the_observation_after_it():
    minibatches = shuffled(numbered([3, 1, 3]), Epochs(2, 3, by_step=True), SEED)
    taken = [minibatches.take(i)["obs"].numpy() for i in range(int(minibatches.count))]
    assert [len(pairs) for pairs in taken] == [2, 2, 3, 2, 2, 3]
    for epoch in (np.concatenate(taken[:3]), np.concatenate(taken[3:])):
        assert sorted(epoch[:, 0]) == [0, 1, 2, 10, 20, 21, 22] and (epoch[:, 1] == epoch[:, 0] + 1).all()


def test_a_stacked_minibatch_is_filled_up_with_sequences_of_no_weight():
    minibatches = shuffled(numbered([3, 1, 3]), Epochs(1, 3, by_step=True), SEED)
    stacked = minibatches.stacked(tf.constant([0, 2]), 3)
    assert stacked["weight"].numpy()[..., 0].tolist() == [[1, 1, 0], [1, 1, 1]]
    assert stacked["obs"].numpy()[0, :2].tolist() == minibatches.take(0)["obs"].numpy().tolist()


@pytest.mark.parametrize(
    ("settings", "lengths", "updates"),
    [
        ({"algo": "dqn", "n_step": 3, "target.every": 2}, [2, 1] * 53, 53),  # more than one chunk
        ({"algo": "ppo", "core": "none", "epochs": 2, "num_envs": 2, "rollout_steps": 5}, [3, 2, 2], 1),
        pytest.param({"algo": "qmix", "window": 4}, [3, 2] * 2, 2, marks=pytest.mark.slow),
    ],
    ids=["replay", "rollouts", "recurrent"],
)
def test_xlas_loop_makes_the_same_updates(settings, lengths, updates):
    results = []
    for kernels in ("native", "xla"):
        updater = make_updater(eager=False, kernels=kernels, layers=1, **settings)
        batch = random_batch(updater.learner, lengths)
        metrics, errors = updater.update(batch, list(np.linspace(1e-3, 0, updates + 1)[:-1]), 0.0)
        results.append((metrics, weights.read(updater.state.variables), errors))
    (metrics, variables, errors), (xla_metrics, xla_variables, xla_errors) = results
    assert xla_metrics == pytest.approx(metrics, rel=1e-3, abs=1e-5)
    for name, expected in variables.items():
        np.testing.assert_allclose(xla_variables[name], expected, rtol=1e-3, atol=1e-4, err_msg=name)
    if updates > 1:
        np.testing.assert_allclose(xla_errors, errors, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_filling_minibatches_up_to_one_size_adds_no_weight(count):
    batch = numbered([3, 1, 3])
    batch["weight"] = tf.cast(batch["mask"], tf.float32)
    plain, filled = (shuffled(batch, Epochs(1, count, by_step=True), SEED, size) for size in (None, 9))
    for i in range(count):
        wanted, found = plain.take(i), filled.take(i)
        real = len(wanted["mask"])
        assert found["weight"][:, 0].numpy().tolist() == [1] * real + [0] * (9 - real)
        for key in wanted:
            np.testing.assert_array_equal(found[key][:real], wanted[key])
