"""A run says so when it goes wrong, and only then."""

import json

import pytest

from marl.store.folder import RunFolder
from marl.training import health
from tests.runs import LINEAR, UNEVEN, resume, train
from tests.support import make_config


def evaluation(step, mean, std=0.0):
    return {"step": step, "eval_return_mean": mean, "eval_return_std": std, "eval_episodes": 25}


@pytest.mark.parametrize(
    ("curve", "std", "expected"),
    [
        ([200, 500, 500], 0, []),
        ([200, 500, 480], 10, []),
        ([200, 500, 294], 60, [health.FELL]),
        ([60, 90, 60], 50, []),  # a fall within the noise
        ([21, 20, 23], 10, [health.NO_BETTER]),
        ([21, 500, 9], 1, [health.NO_BETTER, health.FELL]),
        ([9, 15, 9], 0, [health.NO_BETTER]),  # the best is not worth going back to
    ],
)
def test_verdicts_on_curves_where_random_play_scores_22(curve, std, expected):
    found = health.verdicts([evaluation(i, mean, std) for i, mean in enumerate(curve)], (12.0, 32.0) * 12)
    assert [text.partition(":")[0] for text in found] == expected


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
    assert RunFolder(resume(run, steps=1500).path).warnings == []


def test_a_run_that_learns_nothing_or_explodes_says_so(tmp_path, linear):
    run = train(tmp_path / "flat", LINEAR, env="tests.envs.stubs:Stub", steps=100)
    (text,) = RunFolder(run.path).warnings
    assert text.startswith(f"{health.NO_BETTER}: it scores 10, and random play 10")
    run = train(tmp_path / "wild", LINEAR, lr=0.04, steps=90, lr_schedule={"shape": "constant"})
    assert RunFolder(run.path).warnings[0].startswith("The values have exploded: loss is")
