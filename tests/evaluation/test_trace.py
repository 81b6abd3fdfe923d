"""A trace holds the episode that `eval` plays, with the networks' own numbers."""

import csv
import html
import re

import numpy as np
import pytest
import tensorflow as tf
from keras.layers import Dense

import marl
from marl.networks import Network
from marl.reports.signoff import trace as views
from tests.evaluation import tanks

PLANT = {"env": tanks.Tanks, "env_args": {"pipe": 12}}


class Telling(Network):
    agentwise = True

    def __init__(self, spec):
        super().__init__(spec)
        self.dense = Dense(4)

    def call(self, inputs):
        self.log("seen", inputs.obs)
        self.show("who", tf.cast(inputs.agent, tf.float32))
        return self.dense(inputs.obs)


def test_a_rules_trace_holds_what_it_saw_did_and_paid(tmp_path):
    trace = marl.trace(tanks.eager, against=tanks.careful, seed=3, out=tmp_path / "t.csv", **PLANT)
    demand = trace.readings["demand"]
    np.testing.assert_allclose(trace.controls["flow"], demand, rtol=1e-6)
    np.testing.assert_allclose(trace.costs["cost"], np.maximum(demand.sum(axis=1) - 12, 0), atol=1e-5)
    np.testing.assert_array_equal(trace.against.observations, trace.observations)
    assert trace.rewards.sum() == marl.evaluate(tanks.eager, episodes=1, seed=3, **PLANT).return_mean
    assert list(trace.influence) == ["demand", "noise"] and trace.influence["demand"] > 0.1
    assert trace.influence["noise"] == 0 and not any(trace.against.influence.values())
    assert trace.is_whole and trace.scores is trace.values is None

    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert list(rows[0]) == [
        "side",
        "step",
        "agent",
        "noise",
        "demand",
        "flow",
        "cost",
        "reward",
        "own_reward",
    ]
    assert [float(row["flow"]) for row in rows] == pytest.approx([*demand.ravel(), *[1] * 8])


def test_a_rule_may_fail_on_shuffled_readings():
    def brittle(readings, info):
        if readings.tolist() not in real:
            raise ValueError
        return readings[1:]

    real = marl.trace(tanks.eager, **PLANT).observations.reshape(-1, 2).tolist()
    assert marl.trace(brittle, **PLANT).influence.keys() == {"noise", "demand"}


def test_random_play_is_traced_as_it_is_scored(tmp_path):
    result = marl.evaluate("random", episodes=3, trace=tmp_path / "t.csv", against=tanks.careful, **PLANT)
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert sum(float(row["own_reward"]) for row in rows[:8]) == pytest.approx(result.returns[0])
    assert result.against["gain"] == pytest.approx(result.return_mean - 8)


def test_the_page_names_the_columns_and_keeps_text_as_text(tmp_path):
    name = "<b>$\\x$"
    marl.trace(
        tanks.eager,
        env=tanks.Tanks,
        env_args={"pumps": 50, "name": name},
        limits={"cost": 1},
        out=tmp_path / "t.html",
    )
    page = (tmp_path / "t.html").read_text()
    assert {"flow", "demand", "noise", "Total cost so far"} <= set(re.findall("<figcaption>([^<]*)", page))
    assert name not in page and name in html.unescape(page) and "went over it at step 0" in page


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {
        "network": Telling,
        "sharing": "none",
        "obs": {"standardise": False},
        "keep_checkpoints": "all",
    }
    settings |= {
        "steps": 16,
        "num_envs": 2,
        "rollout_steps": 4,
        "checkpoint_every": 8,
        "eval_episodes": 1,
        "lr": 0.1,
    }
    settings |= {"batch_splits": 1, "workers": 0, "epochs": 1, "minibatches": 1}
    return marl.train(
        algo="ippo", out=tmp_path_factory.mktemp("trace") / "run", progress=False, **PLANT, **settings
    )


def test_a_runs_trace_has_scores_values_and_what_was_logged(run, monkeypatch):
    trace = run.trace(seed=1, checkpoint="last")
    np.testing.assert_array_equal(trace.logged["seen"], trace.observations)
    np.testing.assert_array_equal(trace.logged["who"], [[0, 1]] * 4)
    np.testing.assert_allclose(trace.actions, np.clip(5 + 5 * trace.scores[..., :1], 0, 10), atol=1e-5)
    assert trace.values.shape == (4, 2) and trace.values.std() > 0 and trace.credit is None
    assert not any("who" in row for row in run.metrics()) and any("seen" in row for row in run.metrics())
    monkeypatch.setattr(views, "captioned", lambda figure, title, note="": title)
    assert "What its networks logged" in views.trace_page(trace) and "logged.seen" not in views.trace_csv(
        trace
    )


def test_any_kept_checkpoint_is_scored_collected_from_and_exported(run, tmp_path):
    step = run.checkpoints[-2]
    early = marl.evaluate(f"{run.path}@{step}", episodes=2, against=f"{run.path}@{run.checkpoints[-1]}")
    assert early.against["gain"] != 0
    export = run.export(tmp_path / "p.onnx", checkpoint=step)
    assert marl.evaluate(export, episodes=2, **PLANT).returns == pytest.approx(early.returns, abs=1e-4)
    collected = [run.collect(tmp_path / f"{each}.h5", 1, checkpoint=each).returns for each in (step, "last")]
    assert collected[0] != collected[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trace": "t.png"}, r"must end in \.html or \.csv"),
        ({"credit": "c.png"}, "needs a run folder"),
        ({"against": 3}, "no policy"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(marl.InputError, match=message):
        marl.evaluate("random", **PLANT, **options)
