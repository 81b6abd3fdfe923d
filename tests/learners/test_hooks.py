"""A learner of one's own: what each hook does, and which mistakes are refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import marl
from examples.retrace import Retrace
from marl.learners import Learner, PPOLearner, QLearner, Stage
from marl.networks import weights
from marl_envs import TeamSpec
from tests.support import make_learner, make_runner, make_updater, random_batch, tensors
from tests.tasks import Copy

RAW = {"reward": {"standardise": False}, "gamma": 0}


def metrics_of(lengths=(1, 3), **settings):
    updater = make_updater(**RAW | settings)
    batch = random_batch(updater.learner, lengths)
    return batch, updater.update(batch, [0.0])[0]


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
    np.testing.assert_allclose(learner.prepare(tensors(random_batch(learner, [3])))["returns"], 7, rtol=1e-6)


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
        before = weights.read(updater.weights)["model/bias"]
        metrics, _ = updater.update(batch, [0.1])
        moves.append(abs(weights.read(updater.weights)["model/bias"] - before).item())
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
        (EachItsOwn, "A mixer gives one value for the team"),
        (Hoarder, "Return its layer from extra_networks"),
        (Seven, "does not go with qmix"),
        (TwoStages, "would ignore the mixer"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(learner, message):
    with pytest.raises(marl.InputError, match=message):
        make_updater(algo="qmix", learner=learner)


def test_replay_holds_the_probabilities_of_the_actions_taken(tmp_path):
    epsilon = {"shape": "constant", "start": 0.3}
    settings = {"steps": 60, "warmup_steps": 100, "eager": True}
    runner = make_runner(tmp_path, algo="vdn", env=Copy, learner=Doubled, epsilon=epsilon, **settings)
    while runner.step < 60:
        runner.advance()
    ((_, batch),) = runner.learning.buffer.sample(1, 0)
    probs = runner.learning.updater.prepare(tensors(batch))[0]["behaviour_probs"].numpy()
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
