import numpy as np
import pytest
import tensorflow as tf

from marl.networks import weights
from tests.learners.fixed_heads import BARE, fix, one_step
from tests.support import loss_inputs, make_learner, make_updater, means, random_batch, randomise


def test_ppo_clips_the_ratio_only_where_that_is_pessimistic():
    updater = make_updater(algo="ppo", value_weight=0, normalise_advantages=False, **BARE)
    learner = updater.learner
    fix(learner, np.log([2, 1, 1]), 0)  # a ratio of 1.5
    np.testing.assert_allclose(
        updater.step_losses(one_step(learner, [2, -2]), 0.0), [-1.2 * 2, 1.5 * 2], rtol=1e-5
    )


def test_ppo_clips_the_value_around_the_old_one():
    learner = make_learner(algo="ppo", value_clip=0.5, **BARE)
    fix(learner, [0, 0, 0], 0)
    batch = learner.prepare(loss_inputs(one_step(learner, [3])))
    fix(learner, [0, 0, 0], 2)
    assert means(learner, batch)["value_loss"].numpy() == pytest.approx(2.5**2)


def test_the_loss_is_a_mean_over_the_agents_that_acted():
    learner = make_learner(algo="ippo", value_weight=0, normalise_advantages=False, **BARE | {"entropy": 0.1})
    fix(learner, [0, 0, 0], 0)
    batch = one_step(learner, [3, 6])
    batch["acting"][1, :, 1] = False
    np.testing.assert_allclose(
        loss_inputs(batch)["acting_share"][:, 0], [[4 / 3, 4 / 3], [4 / 3, 0]], rtol=1e-6
    )
    found = means(learner, learner.prepare(loss_inputs(batch)))
    assert float(found["entropy"]) == pytest.approx(np.log(3))
    assert float(found["loss"]) == pytest.approx(-(3 + 3 + 6) / 3 - 0.1 * np.log(3))


@pytest.mark.parametrize(
    ("end", "weights"), [(None, [0.4, 0.4, 0.4]), (0.0, [0.4, 0.3, 0]), (0.2, [0.4, 0.35, 0.2])]
)
def test_the_entropy_bonus_moves_linearly_to_its_end(end, weights):
    settings = BARE | {"entropy": 0.4, "entropy_end": end}
    updater = make_updater(algo="ppo", value_weight=0, normalise_advantages=False, **settings)
    fix(updater.learner, [0, 0, 0], 0)
    losses = [updater.step_losses(one_step(updater.learner, [0]), done)[0] for done in (0, 0.25, 1)]
    np.testing.assert_allclose(losses, -np.log(3) * np.array(weights), atol=1e-6)


@pytest.mark.parametrize("critic", ["shared", "pooled"])
def test_a_critic_on_the_actors_features_leaves_them_alone_in_its_head_start(critic):
    updater = make_updater(
        algo="ppo", critic=critic, steps=100, critic_head_start=50, epochs=2, minibatches=1
    )
    randomise(updater.learner.networks)
    batch = random_batch(updater.learner, [3, 2])
    trained = {name: v for name, v in updater.state.weights.items() if v.trainable}
    moved = []
    for progress in (0.4, 0.6):
        before = weights.read(trained)
        updater.update(batch, [0.01, 0.01], progress)
        moved.append({name.partition("/")[0] for name, v in trained.items() if np.any(before[name] != v)})
    assert moved == [{"critic"}, {"critic", "agent"}]


def test_advantages_are_standardised_over_the_agents_that_acted():
    learner = make_learner(algo="ippo", **BARE)
    fix(learner, [0, 0, 0], 1)
    batch = one_step(learner, [2, 6, 99])
    batch["acting"][2] = False
    np.testing.assert_allclose(learner.prepare(loss_inputs(batch))["advantages"][:2, 0], [[-1, -1], [1, 1]])


def test_value_normalisation_leaves_advantages_in_raw_units():
    found = []
    for normalise in (False, True):
        learner = make_learner(
            algo="mappo", seed=1, normalise_values=normalise, reward={"standardise": False}
        )
        head = learner.networks["critic"].heads[0]
        head.kernel.assign(tf.ones_like(head.kernel))
        head.bias.assign([1000.0])
        batch = random_batch(learner, [4, 6])
        batch["reward"] += 10
        learner.observe_returns(learner.prepare(loss_inputs(batch)))
        prepared = learner.prepare(loss_inputs(batch))
        found.append((prepared["returns"] - prepared["old_values"]).numpy()[batch["mask"]])
    assert learner.networks["critic"].moments.mean.numpy() == pytest.approx(1000, abs=20)
    assert abs(head.bias.numpy()[0]) < 20
    np.testing.assert_allclose(*found, atol=2e-3)
