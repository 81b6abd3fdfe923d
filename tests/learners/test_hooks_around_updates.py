"""A learner's optimizer, priorities, Python between rounds, and resets."""

import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import marl
from marl import InputError
from marl.api.names import named
from marl.errors import NotFinite
from marl.evaluation.collection import collect
from marl.learners import QLearner
from marl.networks import weights
from marl.runners.system import build_updater
from marl.store.archive import read_state, write_state
from marl.update.after_update import AfterUpdate
from tests.runs import ROOT, checkpoints, outcome, resume
from tests.support import PAIR, make_config, make_updater, random_batch, randomise
from tests.tasks import Copy


def settings(kind, **more):
    return {"algo": "qmix", "learner": f"{__name__}:{kind.__name__}", "core": "none", **more}


class ByReturn(QLearner):
    def priority(self, batch):
        return tf.reduce_sum(batch["reward"] * tf.cast(batch["mask"], tf.float32), axis=1)


class TwiceTheError(QLearner):
    def priority(self, batch):
        return 2 * super().priority(batch)


class Counting(QLearner):
    def __init__(self, spec):
        super().__init__(spec)
        self.calls = []
        self.rng = np.random.default_rng(0)

    def after_update(self, updates):
        self.calls.append([updates, self.rng.random()])


def test_priorities_are_the_learners_and_turn_prioritised_replay_on():
    updater = make_updater(**settings(ByReturn))
    assert updater.learner.config.priorities.alpha == 1
    batch = random_batch(updater.learner, [3, 1])
    batch["reward"][:] = [[1, 2, 3], [4, 50, 50]]
    assert updater.update(batch, [0.0], 0.0)[1].tolist() == [6, 4]

    batch["reward"] *= -1
    with pytest.raises(NotFinite, match=r"priority of -6\.0 to -4\.0"):
        updater.update(batch, [0.0], 0.0)
    with pytest.raises(InputError, match="would ignore the learner's `priority`"):
        make_config(**settings(ByReturn, priorities={"alpha": 0}))


def test_super_gives_the_errors():
    usual = make_updater(algo="qmix", core="none", priorities={"alpha": 1})
    batch = random_batch(usual.learner, [3, 1])
    errors = usual.update(batch, [0.0], 0.0)[1]
    assert errors.min() > 0
    np.testing.assert_allclose(
        make_updater(**settings(TwiceTheError)).update(batch, [0.0], 0.0)[1], 2 * errors
    )


def test_a_checkpoint_keeps_attributes_and_generators(tmp_path):
    first, second = (make_updater(**settings(Counting)).learner for _ in range(2))
    hook, resumed = AfterUpdate(first), AfterUpdate(second)
    for updates in (0, 3, 3):
        hook(updates)
    write_state(tmp_path / "state.npz", hook.state())
    resumed.restore(read_state(tmp_path / "state.npz"))
    for updates in (3, 7):
        hook(updates)
        resumed(updates)
    assert [updates for updates, _ in first.calls] == [3, 7]
    assert second.calls == first.calls


def test_a_reset_mixes_one_network_and_its_target_with_new_weights_and_clears_its_slots():
    updater = make_updater(**settings(Counting))
    state = updater.state
    randomise(updater.learner.networks)
    updater.update(random_batch(updater.learner, [3, 2]), [0.01], 0.0)
    before = weights.read(state.variables)
    updater.learner.reinitialise("agent")
    new = weights.read(state.variables)
    weights.load(state.variables, before, "")
    updater.learner.reinitialise("agent", keep=0.75)

    trained = [name for name, v in state.weights.items() if v.trainable and name.startswith("agent/")]
    assert all(not new[f"eval/{name}"].any() for name in trained if name.endswith("bias"))
    assert all(new[f"eval/{name}"].any() for name in trained if name.endswith("kernel"))
    for key, value in weights.read(state.variables).items():
        if key.startswith(("eval/", "target/")) and key.partition("/")[2] in trained:
            np.testing.assert_allclose(value, 0.75 * before[key] + 0.25 * new[key], atol=1e-6)
            assert not np.array_equal(value, before[key])
        elif key.startswith("optimizer") and "/agent/" in key:
            assert not value.any()
        elif not key.endswith("cleared_at/agent"):
            np.testing.assert_array_equal(value, before[key])


def test_the_hook_runs_on_a_dataset_too(tmp_path):
    collect("random", tmp_path / "data.h5", 2, settings=named({"env": Copy}))
    given = settings(Counting, dataset=tmp_path / "data.h5", steps=4, steps_per_update=2, eager=True)
    run = marl.train(out=tmp_path / "run", hidden_size=4, progress=False, **given)
    state = read_state(checkpoints(run.path)[0], "runner")["learning"]["after_update"]
    assert [updates for updates, _ in state["attributes"]["calls"]] == [1, 2]


class OnePerStep(QLearner):
    def priority(self, batch):
        return batch["reward"]


class Decaying(QLearner):
    weight = 1.0

    def loss(self, batch):
        return super().loss(batch) + self.weight * batch["reward"]

    def after_update(self, updates):
        self.weight *= 0.9


class KeepsASet(QLearner):
    def after_update(self, updates):
        self.seen = {updates}


class AppendsTuples(Counting):
    def after_update(self, updates):
        self.calls.append((updates, 0))


class WrongNetwork(QLearner):
    def after_update(self, updates):
        self.reinitialise("agents")


class ResetsInTheLoss(QLearner):
    def loss(self, batch):
        self.reinitialise("agent")


class GivesAClass(QLearner):
    def optimizer(self, stage):
        return keras.optimizers.Lion


class Misspelt(QLearner):
    def after_updates(self, updates):
        pass


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (OnePerStep, "one number for each sequence"),
        (Decaying, "changes self.weight, which the loss reads"),
        (KeepsASet, "no checkpoint can hold"),
        (AppendsTuples, "no checkpoint can hold"),
        (WrongNetwork, "one of the networks: agent, state, mixer"),
        (ResetsInTheLoss, "Call it from after_update"),
        (GivesAClass, "Return a new Keras optimizer"),
        (Misspelt, "Did you mean `after_update`"),
    ],
)
def test_a_mistake_is_refused_before_training(kind, message):
    config = make_config(**settings(kind, hidden_size=4, eager=True)).resolved(PAIR)
    with pytest.raises(InputError, match=message):
        build_updater(config, PAIR)


def test_the_example_with_resets_and_lion_learns_resumes_repeats_from_its_config_and_exports(tmp_path):
    given = {"env": "tests.tasks:Copy", "steps": 1000, "hidden_size": 16, "num_envs": 2, "core": "none"}
    given |= {"eval_every": 0, "checkpoint_every": 500, "lr": 0.002, "reset_every": 55, "progress": False}
    learner = f"{ROOT}/examples/resets.py:Resets"
    run = marl.train(algo="qmix", learner=learner, out=tmp_path / "run", **given)
    assert run.metrics()[-1]["eval_return_mean"] == 6
    assert (
        read_state(checkpoints(run.path)[0], "runner")["learning"]["after_update"]["attributes"]["resets"]
        == 3
    )

    killed = shutil.copytree(run.path, tmp_path / "killed")
    checkpoints(killed)[0].unlink()
    record = json.loads((killed / "run.json").read_text())
    (killed / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert outcome(resume(killed)) == outcome(run)
    assert outcome(marl.train(run.path / "config.yaml", out=tmp_path / "again", progress=False)) == outcome(
        run
    )

    run.export(tmp_path / "policy.onnx")
    policy = marl.load_policy(tmp_path / "policy.onnx")
    assert all(policy.act(seen) == best for seen, best in Copy.best_play(1))
