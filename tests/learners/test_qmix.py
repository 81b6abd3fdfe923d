import numpy as np
import pytest
import tensorflow as tf

from tests.learners.ragged import build, corrected_mean, greedy, lambda_returns, ragged, reached, value, view
from tests.support import gradients, make_updater, means, random_batch, randomise

PLAIN = {"gamma": 0.5, "td_lambda": 0, "reward.standardise": False}


def fix_values(network, values):
    head = network.towers[0].head
    head.kernel.assign(tf.zeros_like(head.kernel))
    head.bias.assign(np.float32(values))


def step_errors(updater, batch):
    return np.sqrt(updater.step_losses(batch, 0.0))


@pytest.mark.parametrize(("core", "double_q"), [("gru", True), ("none", False)])
def test_the_loss_is_the_squared_error_to_a_lambda_return(core, double_q):
    updater = build("qmix", core=core, double_q=double_q)
    learner = updater.learner
    batch = ragged(learner)
    online, target = view(learner.networks, batch), view(learner.target_networks, batch)
    targets = lambda_returns(batch, value(target, greedy(online if double_q else target, batch)))
    errors = value(online, batch["actions"][..., 0]) - targets
    assert float(means(learner, batch)["loss"]) == pytest.approx(corrected_mean(batch, errors**2), rel=1e-4)
    assert reached(updater, batch, "loss") == {"eval/agent", "eval/mixer"}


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
    "settings",
    [
        {"algo": "dqn", "n_step": 3},
        {"algo": "qmix", "n_step": 3, "double_q": False, "cql_weight": 1},
        {"algo": "vdn", "n_step": 3, "dueling": True, "last_action": True},
        {"algo": "wqmix", "n_step": 3, "weighting": "central", "critic_size": 8},
        {"algo": "qtran", "n_step": 3, "critic_size": 8},
        {"algo": "maddpg", "critic_size": 8},
        {"algo": "facmac", "critic_size": 8},
    ],
    ids=str,
)
def test_single_transitions_give_the_gradients_of_whole_windows(settings):
    short, whole = (make_updater(core="none", window=window, **settings) for window in (1, 2))
    assert short.learner.config.on_transitions and not whole.learner.config.on_transitions
    for updater in (short, whole):
        randomise([updater.learner.networks, updater.learner.target_networks])
    batch = random_batch(whole.learner, [3, 1, 2, 3])
    batch["terminated"][2, 1:] = True
    batch["weight"][:, 1:] = 0
    batch["legal"][:, 1:, :, 0] = False
    for updater in (short, whole):
        updater.observe(batch)
    (loss, slopes), (whole_loss, whole_slopes) = gradients(short, batch), gradients(whole, batch)
    assert loss == pytest.approx(whole_loss, rel=1e-5) and np.abs(slopes).max() > 1e-3
    np.testing.assert_allclose(slopes, whole_slopes, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(short.step_losses(batch, 0.0), whole.step_losses(batch, 0.0), rtol=1e-4)


def test_importance_weights_scale_each_rows_loss():
    updater = make_updater(algo="vdn")
    learner = updater.learner
    batch = random_batch(learner, [1, 1])
    plain = updater.step_losses(batch, 0.0)
    batch["importance"][:] = [1, 0.25]
    np.testing.assert_allclose(updater.step_losses(batch, 0.0), plain * [1, 0.25], rtol=1e-6)
