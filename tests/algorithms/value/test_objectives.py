"""Each objective against a NumPy loop over the steps of a ragged batch."""

import numpy as np
import pytest
import tensorflow as tf
from marl.learners.mixing import TeamValues

from marl.batch import blank, is_observed, step_layout
from marl.mixers.checker.probes import shake
from marl_envs import TeamSpec
from marl_envs.spec import allocate
from tests.support import make_updater, means, tensors

SPEC = TeamSpec(agents=("a", "b"), obs_size=3, state_size=2, action_sizes=(3,), max_episode_steps=6)
GAMMA, LAMBDA, LENGTHS = 0.8, 0.6, [2, 6, 4, 1, 5, 6] * 2
STEPS = [(b, t) for b, length in enumerate(LENGTHS) for t in range(length)]


def build(algo, **settings):
    """An updater whose copies differ from each other, and that learns from raw rewards."""
    fixed = {"gamma": GAMMA, "td_lambda": LAMBDA, "core": "none", "reward": {"standardise": False}}
    fixed["obs"] = {"standardise": False}
    updater, rng = make_updater(SPEC, algo=algo, **fixed | settings), np.random.default_rng(1)
    for layer in (*updater.learner.networks.values(), *updater.learner.target_networks.values()):
        shake(layer, rng, 0.3)
    return updater


def ragged(learner, padding=0):
    """Even rows terminate and odd ones are cut. Some actions are illegal, and in row 1 an agent dies."""
    rng = np.random.default_rng(0)
    batch = blank(allocate(step_layout(SPEC), 1, 1), len(LENGTHS), max(LENGTHS) + padding)
    for b, length in enumerate(LENGTHS):
        own = {key: array[b, : length + is_observed(key)] for key, array in batch.items()}
        for key in ("obs", "state", "reward"):
            own[key][:] = rng.normal(size=own[key].shape)
        own["mask"][:] = own["alive"][:] = own["acting"][:] = True
        own["terminated"][-1] = b % 2 == 0
        own["legal"][:] = np.arange(3) != rng.integers(3, size=(length + 1, 2, 1))
        if b == 1:
            own["alive"][3:, 1], own["legal"][3:, 1] = False, [True, False, False]
        own["actions"][..., 0] = (rng.random((length, 2, 3)) * own["legal"][:-1]).argmax(-1)
    if size := learner.networks["agent"].memory_size:
        batch["memory"] = rng.normal(size=(len(LENGTHS), 2, size)).astype(np.float32)
    importance = np.linspace(0.5, 1, len(LENGTHS), dtype=np.float32)
    return batch | {"weight": np.float32(batch["mask"] / len(STEPS)), "importance": importance}


def view(learner, copy, batch, mixer="mixer", agent="agent"):
    networks = {"agent": copy[agent], "state": copy["state"], "mixer": copy[mixer]}
    return TeamValues(networks, tensors(batch), learner.packing(tensors(batch)), False)


def greedy(team, batch):
    return np.where(batch["legal"], team.q, -np.inf).argmax(-1).astype(np.int32)


def value(team, actions):
    return team.value(tf.constant(actions)).numpy()[..., 0]


def lambda_returns(batch, values):
    returns = np.zeros_like(batch["reward"])
    for b, t in reversed(STEPS):
        onward = returns[b, t + 1] if t + 1 < LENGTHS[b] else values[b, t + 1]
        future = 0 if batch["terminated"][b, t] else (1 - LAMBDA) * values[b, t + 1] + LAMBDA * onward
        returns[b, t] = batch["reward"][b, t] + GAMMA * future
    return returns


def corrected_mean(batch, terms):
    return np.mean([batch["importance"][b] * terms[b, t] for b, t in STEPS])


def reached(updater, batch, metric):
    """The networks that a term of the loss trains."""
    with tf.GradientTape() as tape:
        term = means(updater.learner, tensors(batch))[metric]
    variables = {
        k: v for k, v in updater.variables.items() if k.startswith(("eval/", "target/")) and v.trainable
    }
    gradients = tape.gradient(term, variables, unconnected_gradients="zero")
    return {"/".join(name.split("/")[:2]) for name, gradient in gradients.items() if np.any(gradient)}


@pytest.mark.parametrize(("weighting", "double_q"), [("optimistic", False), ("central", True)])
def test_wqmix(weighting, double_q):
    updater = build("wqmix", weighting=weighting, alpha=0.25, double_q=double_q, critic_size=8)
    learner = updater.learner
    batch = ragged(learner)
    taken, online = batch["actions"][..., 0], view(learner, learner.networks, batch)
    best = greedy(online if double_q else view(learner, learner.target_networks, batch), batch)
    best_values = value(view(learner, learner.target_networks, batch, "critic", "critic_agent"), best)
    targets, mixed = lambda_returns(batch, best_values), value(online, taken)
    central = value(view(learner, learner.networks, batch, "critic", "critic_agent"), taken)
    weights = np.full_like(targets, 0.25)
    for b, t in STEPS:
        if weighting == "optimistic" and mixed[b, t] < targets[b, t]:
            weights[b, t] = 1
        if weighting == "central" and (
            list(taken[b, t]) == list(best[b, t]) or targets[b, t] > best_values[b, t]
        ):
            weights[b, t] = 1
    assert set(weights[batch["mask"]]) == {0.25, 1}

    loss = means(learner, tensors(batch))
    expected = corrected_mean(batch, weights * (mixed - targets) ** 2 + (central - targets) ** 2)
    assert float(loss["loss"]) == pytest.approx(expected, rel=1e-4)
    assert float(loss["weight_mean"]) == pytest.approx(weights[batch["mask"]].mean(), rel=1e-4)
    errors = [np.abs(central - targets)[b, :length].mean() for b, length in enumerate(LENGTHS)]
    np.testing.assert_allclose(
        learner.loss(tensors(batch)).sequence_errors(tensors(batch)), errors, rtol=1e-4
    )
    assert float(means(learner, tensors(ragged(learner, padding=3)))["loss"]) == pytest.approx(
        expected, rel=1e-4
    )
    assert reached(updater, batch, "mixer_loss") == {"eval/agent", "eval/mixer"}
    assert reached(updater, batch, "critic_loss") == {"eval/critic_agent", "eval/critic"}


def test_qtran():
    updater = build("qtran", opt_weight=2.0, nopt_weight=3.0, critic_size=8)
    learner = updater.learner
    batch = ragged(learner)
    taken, online = batch["actions"][..., 0], view(learner, learner.networks, batch)
    best, critic = greedy(online, batch), view(learner, learner.networks, batch, "critic")
    targets = lambda_returns(batch, value(view(learner, learner.target_networks, batch, "critic"), best))

    def summed(actions):
        own = np.take_along_axis(online.q.numpy()[:, :-1], actions[..., None], -1)[..., 0]
        return (own * batch["alive"][:, :-1]).sum(-1)

    shift = value(online, taken) - summed(taken)  # V, which must be the same for the greedy action
    opt = summed(best[:, :-1]) + shift - value(critic, best[:, :-1])
    nopt = summed(taken) + shift - value(critic, taken)
    assert nopt[batch["mask"]].min() < 0 < nopt[batch["mask"]].max()
    terms = (value(critic, taken) - targets) ** 2 + 2 * opt**2 + 3 * np.minimum(nopt, 0) ** 2
    for padding in (0, 3):
        total = means(learner, tensors(ragged(learner, padding)))["loss"]
        assert float(total) == pytest.approx(corrected_mean(batch, terms), rel=1e-4)
    assert reached(updater, batch, "critic_loss") == {"eval/agent", "eval/critic"}
    for metric in ("opt_loss", "nopt_loss"):
        assert reached(updater, batch, metric) == {"eval/agent", "eval/mixer"}


@pytest.mark.parametrize(("core", "mixer"), [("none", "vdn"), ("gru", "qmix")])
def test_pqn_fits_returns_that_it_computed_before_its_first_step(core, mixer):
    updater = build("pqn", core=core, mixer=mixer, epochs=2, minibatches=1)
    learner = updater.learner
    assert not learner.target_networks
    batch = ragged(learner)
    del batch["importance"]
    team = view(learner, learner.networks, batch)
    targets = lambda_returns(batch, value(team, greedy(team, batch)))
    errors = (value(team, batch["actions"][..., 0]) - targets)[batch["mask"]]
    np.testing.assert_allclose(learner.prepare(tensors(batch))["targets"][..., 0], targets, atol=1e-4)

    still, _ = updater.update(batch, [0.0])
    assert still["loss"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    moving, _ = updater.update(batch, [0.003])
    assert moving["loss"] < still["loss"]
    assert moving["target_mean"] == pytest.approx(targets[batch["mask"]].mean(), rel=1e-4)
    assert int(updater.optimizers[""].iterations) == 4
