"""A learner of one's own: what each hook does, and which mistakes are refused."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import marl
from examples.retrace import Retrace
from marl.learners import Learner, PPOLearner, QLearner, SACLearner, Stage
from marl.networks import weights
from marl.runners.system import build_updater
from marl.runtime.settings import own_settings
from marl.update.gradients import Moment, prepare
from marl_envs import TeamSpec
from tests.support import (
    PAIR,
    loss_inputs,
    make_config,
    make_learner,
    make_runner,
    make_updater,
    random_batch,
    tensors,
)
from tests.tasks import Copy

RAW = {"reward": {"standardise": False}, "gamma": 0}


def checked(spec=PAIR, **settings):
    """An updater as a run builds it, after the checks."""
    config = make_config(**{"hidden_size": 8, "batch_splits": 1} | settings).resolved(spec)
    with own_settings(config.seed):
        return build_updater(config, spec)


def metrics_of(lengths=(1, 3), **settings):
    updater = make_updater(**RAW | settings)
    batch = random_batch(updater.learner, lengths)
    return batch, updater.update(batch, [0.0], 0.0)[0]


class Doubled(QLearner):
    def reward(self, batch):
        return 2 * batch["reward"]  # without the last axis, as one would first write it


def test_the_reward_hook_reaches_the_targets():
    batch, metrics = metrics_of(algo="qmix", learner=Doubled)
    assert metrics["target_mean"] == pytest.approx(2 * batch["reward"][batch["mask"]].mean(), abs=1e-6)


class Seven(PPOLearner):
    def target(self, batch):
        return 7.0 + 0 * batch["reward"]


def test_the_target_hook_sets_ppos_returns():
    learner = make_learner(algo="mappo", learner=Seven)
    np.testing.assert_allclose(
        learner.prepare(loss_inputs(random_batch(learner, [3])))["returns"], 7, rtol=1e-6
    )


class Penalised(QLearner):
    def loss(self, batch):
        return super().loss(batch) + {"penalty": tf.square(batch["reward"])}


def test_an_added_term_is_averaged_over_real_steps_and_logged():
    batch, metrics = metrics_of(algo="vdn", learner=Penalised)
    assert metrics["penalty"] == pytest.approx(np.square(batch["reward"][batch["mask"]]).mean())
    assert metrics["loss"] == pytest.approx(metrics["main_loss"] + metrics["penalty"])


class TwoStages(Learner):
    def extra_networks(self):
        return {"model": keras.layers.Dense(1)}

    def loss(self, batch):
        return tf.square(self.outputs(batch).scores[:, :-1] - 1)

    def model_loss(self, batch):
        return tf.square(self.networks["model"](batch["state"][:, :-1]) - 1)

    def extra_stages(self):
        return [Stage("model", self.model_loss, ["model"], lr=0.5, every=2)]


def test_a_stage_trains_its_own_networks_at_its_own_rate_and_period():
    updater = make_updater(algo="iql", learner=TwoStages, lr=0.1)
    batch, moves = random_batch(updater.learner, [3]), []
    for _ in range(2):
        before = weights.read(updater.state.weights)["model/bias"]
        metrics, _ = updater.update(batch, [0.1], 0.0)
        moves.append(abs(weights.read(updater.state.weights)["model/bias"] - before).item())
    assert moves == pytest.approx([0, 0.5], abs=1e-4)  # Adam's first step is as long as its rate
    assert {"model_loss", "model_grad_norm"} <= metrics.keys()


def with_loss(loss):
    return type("Mine", (QLearner,), {"loss": loss})


def errors(self, batch):
    values = self.values(batch)
    return tf.square(values.value(values.taken) - self.target(batch))


class EachItsOwn(QLearner):
    def reward(self, batch):
        return batch["obs"][:, :-1, :, 0]


class Lazy(QLearner):
    def stages(self):
        return [Stage("", self.loss, list(self.networks), every=2)]


class Hoarder(QLearner):
    def __init__(self, spec):
        super().__init__(spec)
        self.temperature = tf.Variable(1.0)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (with_loss(lambda self, b: tf.reduce_mean(errors(self, b))), "changes with the batch's padding"),
        (with_loss(lambda self, b: errors(self, b) + tf.math.log(b["state"][:, 1:, :1] ** 2)), "on padding"),
        (with_loss(lambda self, b: self.values(b).q), "one step more"),
        (with_loss(lambda self, b: errors(self, b) - b["reward"]), "fails: .*test_hooks.py, line"),
        (with_loss(lambda self, b: 0.0), "Return a tensor"),
        (with_loss(lambda self, b: self.log("step", 1.0) or errors(self, b)), "the run's own"),
        (EachItsOwn, "The team has one value here"),
        (Lazy, "first stage runs in every update"),
        (Hoarder, "Return its layer from extra_networks"),
        (Seven, "does not go with qmix"),
        (TwoStages, "would ignore the mixer"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(learner, message):
    with pytest.raises(marl.InputError, match=message):
        checked(algo="qmix", learner=learner)


@pytest.mark.parametrize("hook", ["reward", "discount", "target"])
def test_a_number_for_each_agent_is_not_taken_for_one_for_each_critic(hook):
    learner = with_hook(hook, EachItsOwn.reward, SACLearner)
    with pytest.raises(marl.InputError, match=f"{hook} has 2 numbers a step"):
        checked(algo="masac", critics=2, learner=learner)


def with_hook(name, hook, base=QLearner):
    return type("Mine", (base,), {name: hook})


def with_bonus(bonus, **attributes):
    def reward(self, batch):
        return QLearner.reward(self, batch) + bonus(self, batch)

    return type("Mine", (QLearner,), {"reward": reward, **attributes})


def decayed(self, batch):
    self.beta *= 0.99
    return self.beta


def after_a_while(self, batch):
    type(self).calls += 1
    return float(self.calls > 10_000)


def running_mean(self, batch):
    now = tf.reduce_mean(batch["reward"])
    self.mean = now if self.mean is None else 0.9 * self.mean + 0.1 * now
    return self.mean


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (with_hook("rewards", lambda self, batch: 0), "Nothing calls Mine.rewards.*Did you mean `reward`"),
        (with_hook("compute_loss", lambda self, batch: 0), "Did you mean `loss`"),
        (with_hook("extra_network", lambda self: {}), "Did you mean `extra_networks`"),
        (with_hook("actor_loss", lambda self, batch: 0), "does not use that hook"),
        (with_hook("observe_returns", lambda self, batch: None), "does not use that hook"),
        (with_bonus(decayed, beta=1.0), "It changes self.beta.*self.progress"),
        (with_bonus(after_a_while, calls=0), "It changes self.calls"),
        (with_bonus(running_mean, mean=None), "keeps something in Python"),
        (with_bonus(lambda self, b: np.random.rand()), "np.random.*stateless_normal"),  # noqa: NPY002
        (with_bonus(lambda self, b: float(random.random() < 1e-9)), "Python's random"),
        (with_bonus(lambda self, b: self.rng.random(), rng=np.random.default_rng(0)), "draws from self.rng"),
        (with_bonus(lambda self, b: np.random.default_rng().random()), "draws with NumPy"),
    ],
)
def test_python_that_would_silently_do_nothing_is_refused(learner, message):
    with pytest.raises(marl.InputError, match=message):
        checked(algo="iql", core="none", learner=learner)


def test_a_hook_that_the_algorithm_never_calls_is_refused():
    with pytest.raises(marl.InputError, match=r"Nothing calls Mine\.discount"):
        checked(algo="bc", dataset="unread.h5", learner=with_hook("discount", lambda self, batch: 0, Learner))


class Harmless(QLearner):
    table = None

    def __init__(self, spec):
        super().__init__(spec)
        self.by_shape = {}

    def describe(self):
        return "unused"

    def spare_bonus(self, batch):
        return batch["reward"]

    def rewards(self, batch):
        if self.table is None:
            self.table = np.random.default_rng(0).random(3)
        self.by_shape.setdefault(str(batch["mask"].shape), 1.0)
        self.noise = tf.random.stateless_normal([], batch["seed"])
        return self.table[0] + self.noise

    def reward(self, batch):
        return super().reward(batch) + self.rewards(batch)


def test_helpers_and_caches_pass():
    assert not checked(algo="iql", core="none", learner=Harmless).eager


class Same(Learner):
    pass


class Normed(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.body = keras.Sequential([keras.layers.Dropout(0.5), keras.layers.BatchNormalization()])

    def call(self, x, training=False):
        return self.body(x + 1, training=training)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "qmix", "encoder": Normed},
        {"algo": "happo", "core": "none"},
        {"algo": "unreal"},
        {"algo": "muzero"},
    ],
    ids=lambda settings: settings["algo"],
)
def test_the_checks_leave_no_trace(settings):
    with own_settings(0):
        unchecked = weights.read(make_updater(seed=0, **settings).state.variables)
    found = weights.read(checked(seed=0, learner=Same, **settings).state.variables)
    np.testing.assert_equal(found, unchecked)


class Prepared(QLearner):
    def prepare(self, batch):
        self.log("sequences", tf.shape(batch["mask"])[0])
        return batch | {"q_then": self.values(batch).q[:, :-1]}

    def loss(self, batch):
        self.log("drift", tf.abs(self.values(batch).q[:, :-1] - batch["q_then"]))
        return super().loss(batch)


def test_under_replay_prepare_sees_one_batch_with_the_current_weights():
    updater = make_updater(algo="iql", core="none", learner=Prepared)
    metrics, _ = updater.update(random_batch(updater.learner, [3] * 6), [0.1] * 3, 0.0)
    assert (metrics["sequences"], metrics["drift"]) == (2, 0)


class LogsAMatrix(QLearner):
    def loss(self, batch):
        self.log("matrix", tf.reshape(tf.range(12.0), [2, 6]))
        return super().loss(batch)


def test_a_logged_matrix_is_not_taken_for_a_batch_of_its_size():
    assert metrics_of(algo="iql", learner=LogsAMatrix)[1]["matrix"] == pytest.approx(5.5)


def test_replay_holds_the_probabilities_of_the_actions_taken(tmp_path):
    epsilon = {"shape": "constant", "start": 0.3}
    settings = {"steps": 60, "warmup_steps": 100, "eager": True}
    runner = make_runner(tmp_path, algo="vdn", env=Copy, learner=Doubled, epsilon=epsilon, **settings)
    while runner.step < 60:
        runner.advance()
    ((_, batch),) = runner.learning.buffer.sample(1, 0)
    moment = Moment(tf.zeros([], tf.int64), tf.zeros([]))
    probs = prepare(runner.learning.updater.learner, tensors(batch), moment, 0)[0]["behaviour_probs"].numpy()
    assert set(probs.round(5).ravel()) == {np.float32(0.1), np.float32(0.8)}


def test_the_retrace_example_agrees_with_a_plain_loop():
    alone = TeamSpec(agents=("a",), obs_size=3, action_sizes=(2,))
    settings = RAW | {"gamma": 0.9, "learner_args": {"lam": 0.8, "epsilon": 0.0}}
    learner = make_learner(alone, algo="iql", learner=Retrace, **settings)
    batch = random_batch(learner, [6])
    given = tensors(batch) | {"behaviour_probs": tf.fill([1, 6, 1], 0.5), "seed": tf.constant([0, 0])}
    q, taken = learner.values(given).q.numpy()[0, :, 0], batch["actions"][0, :, 0, 0]
    expected, correction = [], 0.0
    for t in reversed(range(6)):
        trace = 0.8 * (t < 5 and taken[t + 1] == q[t + 1].argmax())
        correction = batch["reward"][0, t] + 0.9 * q[t + 1].max() - q[t, taken[t]] + 0.9 * trace * correction
        expected.insert(0, q[t, taken[t]] + correction)
    np.testing.assert_allclose(learner.target(given)[0, :, 0], expected, atol=1e-5)


class Spoilt(QLearner):
    def loss(self, batch):
        assert tf.executing_eagerly()
        return super().loss(batch) + {"rooted": tf.sqrt(0.5 - self.progress) + 0 * batch["reward"]}


def test_a_term_that_turns_nan_is_named_and_its_batch_is_saved(tmp_path):
    settings = {"steps": 40, "batch_size": 2, "eager": True, "checkpoint_every": 0, "eval_every": 0}
    with pytest.raises(marl.RunError, match=r"(?s)at step \d+.*rooted is nan.*no checkpoint yet") as caught:
        marl.train(algo="vdn", env=Copy, learner=Spoilt, out=tmp_path, progress=False, **settings)
    assert "lr" not in str(caught.value).partition("The batch")[0]
    assert np.load(tmp_path / "nonfinite_batch.npz")["obs"].shape == (2, 4, 2, 4)
