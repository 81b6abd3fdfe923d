"""A user's network that fails in mid-run is named, and `eager` shows it real inputs only."""

import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import marl
from marl.agents.model import NetworkModel
from marl.networks import Network
from marl.runners.system import build_network
from marl_envs.spec import allocate
from tests.learners.test_hooks import checked
from tests.support import PAIR, make_config, random_batch


class Flat(Network):
    def __init__(self, spec):
        super().__init__(spec)
        self.dense = keras.layers.Dense(4)

    def call(self, inputs):
        return self.dense(inputs.obs) * self.factor(inputs)


class Fails(Flat):
    def factor(self, inputs):
        with tf.control_dependencies([tf.debugging.assert_less(inputs.progress, 0.5, "my check")]):
            return tf.identity(1.0)


class OutOfRange(Flat):
    def factor(self, inputs):
        return tf.gather([1.0], tf.cast(5 * inputs.progress, tf.int32))


class GoesNaN(Flat):
    def factor(self, inputs):
        return tf.sqrt(0.5 - inputs.progress)


class Paused(Flat):
    def factor(self, inputs):
        breakpoint(inputs.obs)
        return 1.0


def act(kind, **settings):
    network = build_network(make_config(algo="iql", network=kind, **settings).resolved(PAIR), PAIR)
    network.set_progress(1.0)
    inputs = allocate(network.input_layout, 1)
    inputs["obs"][:] = 3
    NetworkModel(network).call("step", inputs)


@pytest.mark.parametrize(
    ("kind", "words"), [(Fails, "Fails fails.*my check"), (GoesNaN, "GoesNaN gives NaN")]
)
def test_a_failure_while_acting_names_the_network(kind, words):
    with pytest.raises(marl.RunError, match=words):
        act(kind)


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        (OutOfRange, {"batch_splits": 2}, "OutOfRange fails while learning.*5 is not in"),
        (Fails, {"eager": True}, r"Fails fails while learning.*my check.*test_failures.py, line"),
        (GoesNaN, {"eager": True}, "First look in .*GoesNaN"),
    ],
)
def test_a_failure_while_learning_names_the_network(kind, settings, words):
    updater = checked(algo="iql", network=kind, core="none", **settings)
    with pytest.raises(marl.RunError, match=words):
        updater.update(random_batch(updater.learner, [2, 2]), [0.1], 1.0)


def test_a_cancelled_shard_does_not_hide_why_another_failed():
    def cancelled(inputs):
        raise tf.errors.CancelledError(None, None, "Function was cancelled before it was started")

    updater = checked(algo="iql", network=OutOfRange, core="none", batch_splits=2)
    updater._update = lambda size: cancelled
    with pytest.raises(marl.RunError, match="5 is not in"):
        updater.update(random_batch(updater.learner, [2, 2]), [0.1], 1.0)


def test_a_branch_is_never_put_into_shards_where_it_could_wait_for_ever():
    assert checked(algo="iql", network=Fails, core="none", batch_splits=2).state.backend.splits == 1


def test_with_eager_the_first_breakpoints_are_on_real_inputs(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda obs: seen.append(obs.numpy()))
    settings = {"eager": True, "core": "none", "obs": {"standardise": False}}
    updater = checked(algo="iql", network=Paused, **settings)
    assert not seen
    act(Paused, **settings)
    np.testing.assert_array_equal(seen, np.full((1, 1, 2, 3), 3))
    batch = random_batch(updater.learner, [1])
    batch["obs"][:] = 2
    updater.update(batch, [0.1], 0.0)
    assert (seen[1] == 2).all()
