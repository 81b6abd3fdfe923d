"""A run says so when it goes wrong, and only then."""

import json
import logging
import warnings

import pytest
from gymnasium import spaces

from marl.config.metric import Metric
from marl.store.folder import RunFolder
from marl.sweeps.status import status
from marl.training import health, planning
from marl_envs.errors import EnvWarning
from tests.envs.stubs import Stub
from tests.runs import LINEAR, UNEVEN, resume, train
from tests.support import PAIR, make_config


def evaluation(step, mean, std=0.0):
    return {"step": step, "eval_return_mean": mean, "eval_return_std": std, "eval_episodes": 25}


@pytest.mark.parametrize(
    ("mean", "std", "is_flat"), [(500, 0, False), (26, 10, False), (24, 10, True), (9, 1, True)]
)
def test_a_policy_must_beat_random_play_by_the_standard_error(mean, std, is_flat):
    """Two standard errors of 10 / 5 make 2.83."""
    found = health.no_better_than_random(evaluation(0, mean, std), evaluation(0, 22, 10), Metric(), PAIR)
    assert bool(found) == is_flat


def test_the_runs_metric_is_what_must_beat_random_play():
    careful = evaluation(0, 5) | {"eval_info_crashes": 1}
    random = evaluation(0, 22) | {"eval_info_crashes": 9}
    assert not health.no_better_than_random(careful, random, Metric.parse("-crashes"), PAIR)
    assert health.no_better_than_random(random, careful, Metric.parse("-crashes"), PAIR)


@pytest.mark.parametrize(
    ("numbers", "standardise", "word"),
    [
        ({"loss": 2.0, "q_mean": -9e3}, True, None),
        ({"loss": 7e15, "q_mean": 0.0}, True, "loss is 7e+15 at step 2"),
        ({"loss": 1e8, "q_mean": 0.0}, False, None),  # an error of 10,000, with returns of that size
        ({"loss": 1.0, "value_mean": 5e7}, False, "value_mean is 5e+07"),
    ],
)
def test_values_are_held_against_the_returns_and_reported_once(numbers, standardise, word):
    watch = health.ValueWatch(
        make_config(algo="iql", env="x", gamma=0.99, reward={"standardise": standardise})
    )
    said = [watch.add({"step": i, "return_mean": -3e3, "length_mean": 50, **numbers}) for i in range(6)]
    assert [len(texts) for texts in said] == [0, 0, bool(word), 0, 0, 0]
    assert not word or word in said[2][0]


def test_one_bad_row_is_no_explosion():
    watch = health.ValueWatch(make_config(algo="qmix", env="x"))
    assert not any(watch.add({"step": 0, "loss": loss}) for loss in (1e9, 1e9, 1, 1e9, 1e9, 1))


def test_a_run_keeps_its_warnings_until_they_no_longer_hold(tmp_path, linear, caplog):
    settings = {"env": UNEVEN, "eval_episodes": 30, "eval_every": 0, "epsilon": {"end": 1}, "lr": 0.002}
    run = train(tmp_path, LINEAR, steps=20, warmup_steps=100, **settings)
    assert json.loads((run.path / "run.json").read_text())["warnings"] == [health.UNTRAINED]
    assert health.UNTRAINED in caplog.text
    caplog.clear()
    run.export(tmp_path / "weights.npz")
    assert health.UNTRAINED in caplog.text
    (text,) = RunFolder(resume(run, steps=1500).path).warnings
    assert text.startswith("The learning-rate schedule is stretched")


@pytest.mark.filterwarnings("default")
def test_every_warning_is_kept_from_before_the_folder_exists_and_in_each_run_of_a_process(tmp_path, linear):
    def make():
        warnings.warn("The map is old.", EnvWarning, stacklevel=1)
        warnings.warn("Call it otherwise.", DeprecationWarning, stacklevel=1)
        return Stub()

    def watch(row):
        logging.getLogger("marl_envs").warning("The game was restarted.")
        logging.getLogger("marl").warning("Still waiting.", extra={"transient": True})

    for name in "ab":
        run = train(tmp_path / name, LINEAR, env=make, steps=20, callbacks=[watch])
        *kept, verdict = RunFolder(run).warnings
        assert kept == ["The map is old.", "The game was restarted."] and verdict.startswith("The ")
        assert "Warning:    The map is old." in status(run.path)[1]


def test_a_run_that_learns_nothing_or_explodes_says_so(tmp_path, linear):
    run = train(tmp_path / "flat", LINEAR, env="tests.envs.stubs:Stub", steps=100)
    (text,) = RunFolder(run.path).warnings
    assert text.startswith(f"{health.NO_BETTER}: it has return 10, and random play return 10")
    run = train(tmp_path / "wild", LINEAR, lr=0.04, steps=90, lr_schedule={"shape": "constant"})
    assert RunFolder(run.path).warnings[0].startswith("The values have exploded: loss is")


class Floodgate(Stub):
    does = spaces.Box(0, 1e6, (1,))


def test_a_run_names_very_wide_action_bounds_at_its_start(caplog):
    planning.plan(make_config(algo="ppo", env=f"{__name__}:Floodgate"))
    assert "wide bounds 0 to 1,000,000" in caplog.text
