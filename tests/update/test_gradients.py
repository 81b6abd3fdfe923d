"""Padding, kernels, shards and the number of updates in a call change no result."""

import numpy as np
import pytest

from marl.batch import blank, paste
from tests.support import gradients, make_updater, random_batch


@pytest.mark.parametrize(
    ("algo", "kernels"), [("qmix", "fused"), ("iql", "plain"), ("mappo", "plain"), ("impala", "fused")]
)
def test_more_padding_changes_neither_loss_nor_gradients(algo, kernels, monkeypatch):
    monkeypatch.setattr("marl.kernels.backend._trimmed", lambda batch: batch)  # or the loss would not see it
    updater = make_updater(algo=algo, kernels=kernels)
    learner = updater.learner
    batch = random_batch(learner, [2, 5, 3])
    padded = random_batch(learner, [1, 1, 1], steps=11, seed=1)
    paste(padded, 0, batch)
    (loss, slopes), (padded_loss, padded_slopes) = gradients(updater, batch), gradients(updater, padded)
    assert np.abs(slopes).max() > 1e-3
    assert padded_loss == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(padded_slopes, slopes, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernels": "plain"},
        {"batch_splits": 4},
    ],
    ids=str,
)
def test_every_form_of_the_update_gives_the_same_gradients(settings):
    reference, other = (
        make_updater(algo="qmix", seed=3),
        make_updater(algo="qmix", seed=3, eager=False, **settings),
    )
    batch = random_batch(reference.learner, [2, 5, 3])
    (loss, slopes), (other_loss, other_slopes) = gradients(reference, batch), gradients(other, batch)
    assert other_loss == pytest.approx(loss, rel=1e-4)
    np.testing.assert_allclose(other_slopes, slopes, atol=1e-5)
    other.eager = True
    other.compile()
    errors = [each.update(batch, [1e-3], 0.0)[1] for each in (other, reference)]
    np.testing.assert_allclose(*errors, rtol=1e-4)


@pytest.mark.parametrize("lengths", [[2, 1, 2, 2], [2, 1, 2]], ids=["equal shards", "unequal shards"])
def test_shards_of_transitions_make_the_same_update(lengths):
    whole = make_updater(algo="dqn", n_step=2, layers=1)
    split = make_updater(algo="dqn", n_step=2, layers=1, eager=False, batch_splits=2)
    batch = random_batch(whole.learner, lengths)
    (metrics, errors), (split_metrics, split_errors) = (x.update(batch, [1e-3], 0.0) for x in (whole, split))
    assert split_metrics == pytest.approx(metrics, rel=1e-4)
    np.testing.assert_allclose(split_errors, errors, rtol=1e-4)


def test_several_updates_in_one_call_equal_one_call_each():
    together, apart = make_updater(algo="qmix", seed=1), make_updater(algo="qmix", seed=1)
    first, second = random_batch(apart.learner, [2, 3]), random_batch(apart.learner, [6, 1], seed=1)
    both = blank(first, 4, 6)
    paste(both, 0, first)
    paste(both, 2, second)
    together.update(both, [0.01, 0.02], 0.0)
    apart.update(first, [0.01], 0.0)
    apart.update(second, [0.02], 0.0)
    for name, variable in together.state.variables.items():
        np.testing.assert_array_equal(variable, apart.state.variables[name], err_msg=name)


@pytest.mark.parametrize(
    ("target", "shares"), [({"every": 1, "tau": 0.25}, [0.25, 0.25]), ({"every": 2}, [0, 1])]
)
def test_the_target_copy_follows_by_polyak_steps_or_hard_copies(target, shares):
    updater = make_updater(algo="qmix", target=target)
    learner = updater.learner
    batch = random_batch(learner, [3, 3])
    for share in shares:
        before = {name: variable.numpy() for name, variable in updater.state.variables.items()}
        updater.update(batch, [0.1], 0.0)
        for name, trained in updater.state.weights.items():
            wanted = (1 - share) * before[f"target/{name}"] + share * trained.numpy()
            np.testing.assert_allclose(
                updater.state.variables[f"target/{name}"], wanted, atol=1e-6, err_msg=name
            )
