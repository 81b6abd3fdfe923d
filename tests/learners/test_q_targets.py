import numpy as np
import pytest
import tensorflow as tf
from marl.learners.transitions import TransitionLearner

from marl.batch import blank, paste
from marl.kernels.splitting import in_buckets
from tests.support import gradients, make_updater, random_batch, tensors

PLAIN = {"gamma": 0.5, "td_lambda": 0, "reward.standardise": False}


def fix_values(network, values):
    head = network.towers[0].head
    head.kernel.assign(tf.zeros_like(head.kernel))
    head.bias.assign(np.float32(values))


def step_errors(updater, batch):
    return np.sqrt(updater.step_losses(batch))


@pytest.mark.parametrize(("algo", "agents_summed"), [("iql", 1), ("vdn", 2)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(algo, agents_summed):
    updater = make_updater(algo=algo, **PLAIN)
    learner = updater.learner
    fix_values(learner.networks["agent"], [0, 0, 0])
    fix_values(learner.target_networks["agent"], [4, 4, 4])
    batch = random_batch(learner, [2, 5, 1])
    batch["reward"][:] = 1
    batch["terminated"][0, 1], batch["truncated"][0, 1] = True, False
    batch["terminated"][2, 0] = True  # both flags
    on = 1 + 0.5 * 4 * agents_summed
    np.testing.assert_allclose(step_errors(updater, batch), [on, 1, on, on, on, on, on, 1])


@pytest.mark.parametrize(("double_q", "bootstrap"), [(True, 2), (False, 6)])
def test_no_target_sees_an_illegal_action(double_q, bootstrap):
    updater = make_updater(algo="iql", double_q=double_q, **PLAIN)
    learner = updater.learner
    fix_values(learner.networks["agent"], [0, 1, 100])
    fix_values(learner.target_networks["agent"], [6, 2, 100])
    batch = random_batch(learner, [3])
    batch["reward"][:], batch["actions"][:], batch["legal"][..., 2] = 0, 0, False
    np.testing.assert_allclose(step_errors(updater, batch), [0.5 * bootstrap] * 3)


def test_a_dead_agent_adds_nothing_to_the_teams_value():
    updater = make_updater(algo="vdn", **PLAIN)
    learner = updater.learner
    fix_values(learner.networks["agent"], [1, 1, 1])
    fix_values(learner.target_networks["agent"], [8, 8, 8])
    batch = random_batch(learner, [3])
    batch["reward"][:], batch["alive"][:, 2:, 1] = 0, False
    np.testing.assert_allclose(step_errors(updater, batch), [8 - 2, 4 - 2, 4 - 1])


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
        pytest.param({"kernels": "xla", "batch_splits": 2}, marks=pytest.mark.slow),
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
    errors = [
        each.compiled(each.update_graph)(batch | {"rates": [1e-3]})["errors"] for each in (other, reference)
    ]
    np.testing.assert_allclose(*errors, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "dqn", "n_step": 3},
        {"algo": "qmix", "n_step": 3, "double_q": False, "cql_weight": 1},
        {"algo": "vdn", "n_step": 3, "dueling": True, "last_action": True},
    ],
    ids=str,
)
def test_single_transitions_give_the_gradients_of_whole_windows(settings):
    short, whole = (make_updater(core="none", window=window, **settings) for window in (1, 2))
    assert isinstance(short.learner, TransitionLearner) and not isinstance(whole.learner, TransitionLearner)
    batch = random_batch(whole.learner, [3, 1, 2, 3])
    batch["terminated"][2, 1:] = True
    batch["weight"][:, 1:] = 0
    batch["legal"][:, 1:, :, 0] = False
    for updater in (short, whole):
        updater.observe(batch)
    (loss, slopes), (whole_loss, whole_slopes) = gradients(short, batch), gradients(whole, batch)
    assert loss == pytest.approx(whole_loss, rel=1e-5) and np.abs(slopes).max() > 1e-3
    np.testing.assert_allclose(slopes, whole_slopes, atol=1e-5)
    np.testing.assert_allclose(short.step_losses(batch), whole.step_losses(batch), rtol=1e-4)


def test_xla_is_given_few_shapes_and_no_more_steps_than_a_row_can_have(monkeypatch):
    shapes = set()

    def record(batch):
        shapes.add(tuple(batch["mask"].shape))
        return [], {}, tf.zeros(len(batch["mask"]))

    monkeypatch.setattr(tf, "function", lambda function, **_: function)
    padded = in_buckets(record, longest=200)
    for steps in range(1, 201):
        assert len(padded({"mask": tf.ones([3, steps], bool)})[2]) == 3
    assert shapes == {(4, steps) for steps in (1, 2, 4, 8, 16, 32, 64, 128, 200)}


def test_several_updates_in_one_call_equal_one_call_each():
    together, apart = make_updater(algo="qmix", seed=1), make_updater(algo="qmix", seed=1)
    first, second = random_batch(apart.learner, [2, 3]), random_batch(apart.learner, [6, 1], seed=1)
    both = blank(first, 4, 6)
    paste(both, 0, first)
    paste(both, 2, second)
    together.update(both, [0.01, 0.02])
    apart.update(first, [0.01])
    apart.update(second, [0.02])
    for name, variable in together.variables.items():
        np.testing.assert_array_equal(variable, apart.variables[name], err_msg=name)


def test_importance_weights_scale_each_rows_loss():
    updater = make_updater(algo="vdn")
    learner = updater.learner
    batch = random_batch(learner, [1, 1])
    plain = updater.step_losses(batch)
    batch["importance"][:] = [1, 0.25]
    np.testing.assert_allclose(updater.step_losses(batch), plain * [1, 0.25], rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "shares"), [({"every": 1, "tau": 0.25}, [0.25, 0.25]), ({"every": 2}, [0, 1])]
)
def test_the_target_copy_follows_by_polyak_steps_or_hard_copies(target, shares):
    updater = make_updater(algo="qmix", target=target)
    learner = updater.learner
    batch = random_batch(learner, [3, 3])
    for share in shares:
        before = {name: variable.numpy() for name, variable in updater.variables.items()}
        updater.update(batch, [0.1])
        for name, trained in updater.weights.items():
            wanted = (1 - share) * before[f"target/{name}"] + share * trained.numpy()
            np.testing.assert_allclose(updater.variables[f"target/{name}"], wanted, atol=1e-6, err_msg=name)


def test_standardised_rewards_have_unit_moments_and_keep_every_return():
    updater = make_updater(algo="vdn", gamma=0.9, reward={"standardise": True, "scale": 2.0})
    learner = updater.learner
    batch = random_batch(learner, [2, 7, 4, 5])
    batch["reward"] += 3
    batch["terminated"][[0, 1], [1, 6]] = True
    updater.observe(batch)
    rewards = learner.rewards(tensors(batch))[0].numpy()[..., 0]
    assert rewards[batch["mask"]].mean() == pytest.approx(0, abs=1e-5)
    assert rewards[batch["mask"]].std() == pytest.approx(1, abs=1e-5)
    for row, length in [(0, 2), (1, 7)]:
        powers = 0.9 ** np.arange(length)
        raw = learner.rewards.raw_values(np.float32(powers @ rewards[row, :length]))
        assert raw.numpy() == pytest.approx(powers @ batch["reward"][row, :length], rel=1e-4)


def test_rewards_are_scaled_and_then_clipped():
    updater = make_updater(algo="impala", reward={"scale": 0.5, "clip": 1.0})
    learner = updater.learner
    rewards, _ = learner.rewards(
        {"reward": tf.constant([[1.0, -9.0]]), "terminated": tf.constant([[False, True]])}
    )
    assert rewards.numpy().ravel().tolist() == [0.5, -1]
