"""UNREAL's targets and losses by hand."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from marl import InputError
from marl.batch import attach, blank, detach
from marl.learners.settings.unreal import PixelControl
from marl.learners.unreal.heads import Deconvolution
from marl.learners.unreal.pixel_control import ChangeValues, cell_change
from marl.update.gradients import Moment, stage_gradients, total_loss
from marl.update.updater import example_batch
from marl_envs import Image, TeamSpec
from tests.support import PAIR, loss_inputs, make_config, make_learner, make_updater, tensors

pytestmark = pytest.mark.xdist_group("unreal_maths")

SEEING = TeamSpec(agents=("a", "b"), obs_size=2, obs_images=(Image("view", (2, 4, 1)),), action_sizes=(2,))
OFF = dict.fromkeys(("pixel_control", "reward_prediction", "value_replay"), False)


@pytest.fixture(scope="module")
def shared():
    updater = make_updater(
        SEEING,
        algo="unreal",
        sharing="none",
        core_layers=1,
        gamma=0.5,
        gae_lambda=1,
        entropy=0.1,
        normalise_values=False,
        reward={"standardise": False},
        obs={"standardise": False},
        pixel_control={"gamma": 0.5, "weight": 2},
        reward_prediction={"weight": 3},
        value_replay={"weight": 4},
        off_policy={"enabled": True, "weight": 5},
    )
    rng = np.random.default_rng(0)
    return updater, {
        name: rng.normal(0, 0.3, v.shape) for name, v in updater.state.optimizers[""].trained.items()
    }


@pytest.fixture
def learner(shared):
    updater, weights = shared
    for name, value in weights.items():
        updater.state.weights[name].assign(np.float32(value))
    with updater.state.backend.active():
        yield updater.learner


def fix(layers, bias):
    for layer in layers:
        layer.kernel.assign(tf.zeros_like(layer.kernel))
        layer.bias.assign(np.float32(bias))


def rows(learner, lengths, steps=None, seed=None):
    """Cut rows of zeros, or with a `seed` of noise, padding included."""
    batch = blank(detach(example_batch(learner))[0], len(lengths), steps or max(lengths))
    for key in ("legal", "alive", "acting"):
        batch[key][:] = True
    batch["mask"][:] = batch["weight"][:] = np.arange(batch["mask"].shape[1]) < np.array(lengths)[:, None]
    if seed is not None:
        rng = np.random.default_rng(seed)
        for key, high in {"obs": 3, "obs_image0": 256, "actions": 2, "reward": 2, "memory": 2}.items():
            batch[key][:] = rng.integers(high, size=batch[key].shape)
    return batch


def normalised(batch):
    return tensors(batch | {"weight": batch["weight"] / batch["weight"].sum()})


def losses(learner, sample, batch):
    batch = loss_inputs(batch)
    metrics = learner.replay_loss(sample, batch).means(batch)
    del metrics["loss"]
    return {key.removesuffix("_loss"): float(value) for key, value in metrics.items()}


def test_change_is_the_mean_over_a_cells_pixels_and_channels_in_the_middle_of_the_image():
    images = np.zeros((1, 3, 1, 5, 8, 2), np.float32)
    images[0, 1, 0, 1, 1, 0], images[0, 1, 0, 3, 6] = 18, [9, 27]
    images[0, 1, 0, 0] = images[0, 1, 0, :, 7] = 99  # outside both cells
    images[0, 2, 0, 1, 1, 0] = 18
    np.testing.assert_allclose(cell_change(tf.constant(images), 3)[0, :, 0], [[1, 2], [0, 2]])


@pytest.mark.parametrize(
    ("n_step", "wanted"),
    [
        (None, [[1 + 1 + 1 + 5, 2 + 2 + 10, 4 + 20], [1 + 1, 2, 0], [1 + 1 + 7.5, 2 + 15, 0], [1, 0, 0]]),
        (2, [[1 + 1 + 7.5, 2 + 2 + 10, 4 + 20], [1 + 1, 2, 0], [1 + 1 + 7.5, 2 + 15, 0], [1, 0, 0]]),
        (1, [[1 + 10, 2 + 15, 4 + 20], [1 + 10, 2, 0], [1 + 10, 2 + 15, 0], [1 + 10, 0, 0]]),
    ],
)
def test_pixel_targets_of_a_cut_a_terminated_and_a_truncated_row_and_of_an_agent_that_leaves(n_step, wanted):
    steps = np.arange(4)
    batch = {
        "mask": steps[:3] < np.array([[3], [2], [2], [3]]),
        "terminated": steps[:3] == np.array([[9], [1], [9], [9]]),
        "acting": (steps < np.array([[9], [9], [9], [2]]))[..., None],
    }
    changes, best = (
        np.tile(np.float32(x)[:, None, None], (4, 1, 1, 1)) for x in ([1, 2, 4], [10, 20, 30, 40])
    )
    values = ChangeValues(PAIR, PixelControl(gamma=0.5, n_step=n_step))
    np.testing.assert_allclose(values.targets(tensors(batch), changes, best)[..., 0, 0], wanted)


def test_pixel_values_add_an_advantage_for_each_branch_and_control_and_skip_illegal_ones():
    spec = TeamSpec(agents=("a", "b"), obs_size=1, action_sizes=(3,), control_sizes=(1, 0))
    batch = {
        "actions": np.zeros((1, 1, 2, 1), np.int32),
        "controls": np.full((1, 1, 2, 1), 0.3, np.float32),
        "legal": np.tile([True, True, False], (1, 2, 2, 1)),
        "acting": np.ones((1, 2, 2), bool),
        "mask": np.ones((1, 1), bool),
    }
    outputs = tf.tile([[[[[1.0, 3, 100, 0, 3, 9, 10]]]]], (1, 2, 2, 1, 1))
    batch["alive"] = batch["acting"]
    taken, best = ChangeValues(spec, PixelControl()).values(tensors(batch), outputs)
    np.testing.assert_allclose(taken[0, 0, :, 0], [10 - 1 - 1, 10 - 1])
    np.testing.assert_allclose(best[0, 1, :, 0], [10 + 1 + 5, 10 + 1])


def test_the_pixel_loss_sums_cells_averages_features_and_leaves_out_the_dead(learner):
    head = learner.networks["pixel_control"]
    fix([group[0].deconvolution for group in head.images], [0, 2, 3])  # Q is 2 and 4
    fix(head.vectors, [0, 2, 3] * 2)
    batch = rows(learner, [1])
    batch["obs_image0"][0, 1, 0, 0, 2:], batch["obs"][0, 1, 0], batch["alive"][..., 1] = 255, [-3, 1], False
    # Each target is the change plus 0.5 × 4, so each error is the change.
    wanted = 0**2 + 0.5**2 + (3**2 + 1**2) / 2
    assert losses(learner, "uniform", batch)["pixel_control"] == pytest.approx(wanted)


def test_only_the_newest_of_stacked_frames_counts_as_change():
    image = Image("view", (2, 2, 2))
    spec = replace(SEEING, obs_size=0, obs_images=(image,), native={"frames": {"frame_stack": 2}})
    frames = np.zeros((1, 2, 2, *image.shape), np.uint8)
    frames[:, 1] = [255, 51]
    changes = ChangeValues(spec, PixelControl(cell=2)).changes(tensors({"obs_image0": frames}), None)
    np.testing.assert_allclose(changes, np.full((1, 1, 2, 1), 0.2))


@pytest.mark.parametrize("grid", [(1, 1), (5, 2), (7, 7), (20, 21)])
def test_the_deconvolution_fills_any_grid(grid):
    assert Deconvolution(grid, 3)(tf.zeros((2, 4))).shape == (2, grid[0] * grid[1], 3)


def test_reward_prediction_is_the_cross_entropy_of_the_last_rewards_sign(learner):
    fix(learner.networks["reward_prediction"].heads, np.log([1, 2, 5]))
    batch = rows(learner, [3, 1, 2, 3])
    batch["reward"][:] = [[1, 1, -0.1], [0, 1, 1], [0, 7, 0], [0, 0, 0.2]]
    batch["weight"][:] = np.eye(3)[[2, 0, 1, 2]]
    assert losses(learner, "rewards", batch) == pytest.approx(
        {"reward_prediction": -np.log([1 / 8, 2 / 8, 5 / 8, 5 / 8]).mean(), "reward_prediction_accuracy": 0.5}
    )


def test_reward_prediction_reads_three_observations_and_nothing_that_follows(learner):
    batch = rows(learner, [4], seed=0)
    batch["weight"][:] = [0, 0, 0, 1]
    before, read = losses(learner, "rewards", batch), []
    for t in range(5):
        changed = {key: batch[key].copy() for key in ("obs", "last_reward")}
        for array in changed.values():
            array[:, t] += 1
        read.append(losses(learner, "rewards", batch | changed) != before)
    assert read == [False, True, True, True, False]


def test_value_replay_and_the_off_policy_loss_by_hand(learner):
    fix(learner.networks["critic"].heads, [2])
    fix([tower.head for tower in learner.networks["agent"].towers], [0, 0])
    batch = rows(learner, [2, 1])
    batch["reward"][:], batch["terminated"][1, 0] = [[1, 4], [3, 99]], True
    batch["log_prob"][:] = np.log([[0.1, 1], [0.5, 0.5]])[..., None]  # cut ratios of 1, 0.5 and 1
    found = losses(learner, "uniform", batch)
    assert found["value_replay"] == pytest.approx(np.mean((np.array([1 + 2 + 0.5, 4 + 1, 3]) - 2) ** 2))
    # The TD errors are 0, 3 and 1. Here an advantage is also its target's lead over the value.
    lead = np.array([0 + 0.5 * 1.5, 0.5 * 3, 1])
    assert found["off_policy"] == pytest.approx(np.mean(np.log(2) * (lead - 0.1) + 0.5 * lead**2))


def test_no_gradient_reaches_a_target(learner):
    batch = normalised(rows(learner, [2], seed=0))
    with tf.GradientTape() as tape:
        tape.watch(batch["obs"])
        total = learner.replay_loss("uniform", loss_inputs(batch)).means(batch)["loss"]
    assert tape.gradient(total, batch["obs"])[0].numpy().any(axis=(1, 2)).tolist() == [True, True, False]


def test_three_tasks_share_one_pass_and_padding_changes_none(learner, monkeypatch):
    batch, passes, run = rows(learner, [3, 1], steps=5, seed=0), [], learner.networks["agent"].run_sequences
    monkeypatch.setattr(learner.networks["agent"], "run_sequences", lambda *x: passes.append(1) or run(*x))
    before = losses(learner, "uniform", batch)
    assert (len(before), len(passes)) == (3, 1)
    for key, array in rows(learner, [3, 1], steps=5, seed=1).items():
        if key != "memory":
            batch[key][1, array.shape[1] - 4 :] = array[1, -4:]
    assert losses(learner, "uniform", batch) == before


def test_the_gradient_is_that_of_the_weighted_sum_of_the_losses(learner, shared):
    fresh, *samples = (normalised(rows(learner, n, seed=len(n))) for n in ([2], [3, 1], [1, 2, 2]))
    updater, batch = shared[0], attach(fresh, dict(zip(("uniform", "rewards"), samples, strict=True)))
    moment = Moment(tf.zeros([], tf.int64), tf.zeros([]))
    found, metrics, errors = stage_gradients(
        updater.state, updater.state.stages[0], learner.prepare(batch), moment
    )
    with tf.GradientTape() as tape:
        total = total_loss(updater.state, batch)
    for one, other in zip(
        found, tape.gradient(total, list(updater.state.optimizers[""].trained.values())), strict=True
    ):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-4)
    weights = {"policy": 1, "value": 0.5, "pixel_control": 2, "reward_prediction": 3, "value_replay": 4}
    wanted = sum(weight * metrics[f"{key}_loss"] for key, weight in (weights | {"off_policy": 5}).items())
    assert float(metrics["loss"]) == pytest.approx(float(wanted - 0.1 * metrics["entropy"]), rel=1e-5)
    assert errors.shape == (1,)


def test_a_task_that_is_off_has_no_weights_and_no_sample():
    learner = make_learner(algo="unreal", core="none", **OFF | {"value_replay": True})
    assert learner.networks.keys() == {"agent", "critic"}
    assert list(detach(example_batch(learner))[1]) == ["uniform"]


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        (PAIR, {"pixel_control": {"enabled": False, "gamma": 0.5}}, "pixel_control: gamma would be ignored"),
        (PAIR, {"off_policy.sampling": "rebalanced"}, "off_policy: sampling would be ignored"),
        (PAIR, OFF | {"buffer_steps": 100}, "buffer_steps would be ignored"),
        (PAIR, OFF | {"reward_prediction": True, "batch_size": 4}, "batch_size would be ignored"),
        (PAIR, {"core": "none", "core_layers": 2}, "core_layers would be ignored"),
        (PAIR, {"pixel_control.n_step": 6, "rollout_steps": 5}, "longer than a sequence"),
        (PAIR, {"pixel_control.cell": 2}, "see no images"),
        (SEEING, {"pixel_control.cell": 3}, "a side of 2"),
    ],
)
def test_settings_that_would_have_no_effect_are_refused(spec, settings, message):
    with pytest.raises(InputError, match=message):
        make_config(algo="unreal", **settings).resolved(spec)
