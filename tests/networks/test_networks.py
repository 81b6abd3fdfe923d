import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import marl
from marl.networks import weights
from marl.networks.encoders import CNN
from marl.networks.normalisers import Moments, Normaliser, column_scalings
from marl.runners.system import build_network
from marl_envs import TeamSpec
from marl_envs.codec.native import spec_from_spaces
from tests.envs import stubs
from tests.learners.test_hooks import checked
from tests.support import PAIR, make_config, make_runner, make_updater, random_batch


class BatchNormEncoder(keras.layers.Layer):
    def __init__(self, width=4):
        super().__init__()
        self.body = keras.Sequential(
            [keras.layers.Dense(width), keras.layers.BatchNormalization(momentum=0.5)]
        )

    def call(self, x, training=False):
        return self.body(x, training=training)


@pytest.mark.parametrize(
    ("kind", "side", "features"),
    [
        ("atari", 84, 3136),
        ("auto", 84, 3136),
        ("auto", 10, 1024),
        ("fully_convolutional", 84, 256),
        ("fully_convolutional", 42, 256),
        ([(4, 3, 2), (5, 2, 1)], 9, 45),
    ],
)
def test_convolution_stacks(kind, side, features):
    assert CNN((side, side, 4), kind)(tf.zeros([2, side, side, 4])).shape == (2, features)


def test_the_fully_convolutional_form_has_no_dense_layer_before_its_logits():
    spec = spec_from_spaces({"a": spaces.Box(0, 255, (42, 42, 1), np.uint8)}, {"a": spaces.Discrete(6)})
    network = build_network(
        make_config(algo="impala", cnn="fully_convolutional", core="none").resolved(spec), spec
    )
    assert [tuple(v.shape) for name, v in weights.named_variables(network).items() if "kernel" in name][
        -2:
    ] == [(11, 11, 32, 256), (256, 6)]


def test_a_stack_that_does_not_fit_is_refused():
    with pytest.raises(marl.InputError, match="does not fit"):
        CNN((10, 10, 1), "atari")


@pytest.mark.parametrize(("sharing", "towers"), [("all", 1), ("groups", 2), ("none", 3)])
def test_sharing_and_each_agent_alone(sharing, towers):
    spec = TeamSpec(agents=("a0", "b0", "a1"), groups=(0, 1, 0), obs_size=2, action_sizes=(4,))
    network = build_network(
        make_config(algo="iql", sharing=sharing, agent_id=False, core="none").resolved(spec), spec
    )
    rows = {"obs": tf.ones([3, 2]), "legal": tf.ones([3, 4], bool), "agent": tf.range(3)}
    together = network.step(rows)["scores"].numpy()
    assert len(np.unique(together.round(5), axis=0)) == towers
    for i in range(3):
        np.testing.assert_allclose(
            network.step({k: v[i : i + 1] for k, v in rows.items()})["scores"][0], together[i], atol=1e-6
        )


def test_moments_merge_to_those_of_all_the_data():
    rng, moments = np.random.default_rng(0), Moments([2])
    data, counted = rng.normal(1000, 3, (50, 2)), rng.random((50, 1)) < 0.7
    for part in (slice(0, 0), slice(0, 7), slice(7, 50)):
        moments.update(data[part], counted[part])
    np.testing.assert_allclose(
        [moments.mean, moments.variance], [data[counted[:, 0]].mean(0), data[counted[:, 0]].var(0)]
    )


def test_each_named_observation_has_its_own_preprocessing():
    box = spaces.Box(-99, 99, (1,))
    spec = spec_from_spaces({"a": spaces.Dict(fuel=box, speed=box, tilt=box)}, {"a": spaces.Discrete(2)})
    parts = {"speed": {"standardise": True}, "tilt": {"clip": 1}}
    settings = make_config(algo="iql", obs={"scale": 0.5, "standardise": False, "parts": parts}).obs
    normaliser = Normaliser(column_scalings(spec, settings), spec.groups)
    normaliser.observe(
        tf.constant([[[8.0] * 3], [[12.0] * 3], [[99.0] * 3]]), tf.constant([[True], [True], [False]])
    )
    assert normaliser(tf.constant([[6.0] * 3]), tf.constant([0])).numpy().tolist() == [[3, -2, 1]]


def test_an_encoders_batch_statistics_reach_every_copy(tmp_path):
    runner = make_runner(
        tmp_path,
        algo="qmix",
        env=stubs.Stub,
        steps=200,
        encoder=BatchNormEncoder,
        encoder_args={"width": 3},
        batch_splits=2,
    )
    while runner.step < 200:
        runner.advance()
    saved = runner.state()["learning"]["variables"]
    means = {name.split("/")[0]: value for name, value in saved.items() if name.endswith("moving_mean")}
    assert means.keys() == {"eval", "target", "explore"}
    assert np.abs(means["eval"]).min() > 0
    np.testing.assert_array_equal([means["target"], means["explore"]], [means["eval"]] * 2)


class Watching(keras.layers.Layer):
    """Keeps the mean of what it is trained on, and adds that as a loss."""

    def __init__(self):
        super().__init__()
        self.seen = tf.Variable(0.0, trainable=False)

    def call(self, x, training=False):
        if training:
            self.add_loss(self.seen.assign(tf.reduce_mean(x)) + 0.0)
        return x


@pytest.mark.parametrize(
    "settings",
    [{"kernels": "plain", "eager": False}, {"core": "none", "window": 1, "n_step": 9}],
    ids=["plain", "transitions"],
)
def test_an_encoder_never_sees_padding_and_its_added_loss_counts(settings):
    updater = checked(algo="iql", encoder=Watching, **{"eager": True} | settings)
    batch = random_batch(updater.learner, [1, 1, 9])
    batch["obs"][:] = 0
    batch["obs"][:, :2] = batch["obs"][2] = 5
    assert updater.update(batch, [0.0], 0.0)[0]["added_loss"] == pytest.approx(5)


def test_an_encoders_batch_statistics_reach_the_loaded_policy(tmp_path):
    run = marl.train(algo="ppo", env=stubs.Unlike, steps=1000, encoder=BatchNormEncoder, out=tmp_path / "run")
    trained = run.metrics()[-1]
    assert run.evaluate(trained["eval_episodes"]).return_mean == trained["eval_return_mean"]
    assert any(name.endswith("moving_mean") for name in np.load(run.path / "checkpoints" / "best.npz"))


def test_weights_that_do_not_fit_are_never_loaded_in_part():
    variables = {"a": tf.Variable([1.0]), "b": tf.Variable([1.0, 1.0])}
    for arrays, cause in [
        ({"a": [5]}, "'b' is missing"),
        ({"a": [5], "b": [5]}, "'b' has shape"),
        ({"a": [5], "b": [5, 5], "c": 1}, "'c' has no place"),
    ]:
        with pytest.raises(marl.InputError, match=cause):
            weights.load(variables, arrays, "here")
        assert variables["a"].numpy() == 1


def test_a_loss_that_is_not_finite_stops_with_a_remedy():
    updater = make_updater(PAIR, algo="vdn")
    batch = random_batch(updater.learner, [2])
    batch["reward"][:] = 1e30
    with pytest.raises(marl.RunError, match="no longer finite"):
        updater.update(batch, [0.1], 0.0)
