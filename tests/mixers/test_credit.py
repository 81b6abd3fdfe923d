"""The credit plot shows the run's own numbers, for the episode that `eval` plays."""

import numpy as np
import pytest

import marl
from tests.envs import stubs
from tests.mixers.support import command, saved_variables, train, zoo


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("credit") / "run"
    return train(folder, mixer=zoo("LayerAndVariable"), obs={"standardise": False})


def test_the_weights_of_a_gated_sum_are_its_gates(run):
    credit, saved = run.trace(), saved_variables(run)
    states = np.eye(3)[[0, 1 if credit.rewards[1] == 14 else 2]]
    gates = np.log1p(np.exp(states @ saved["eval/mixer/gate/kernel"] + saved["eval/mixer/gate/bias"]))
    np.testing.assert_allclose(credit.credit, gates, rtol=1e-5)
    expected = (gates * credit.values).sum(axis=1) + saved["eval/mixer/offset"]
    np.testing.assert_allclose(credit.team_value, expected, atol=1e-5)


def test_eval_writes_the_plot(run, tmp_path):
    flags = ("--episodes", 1, "--checkpoint", "best", "--credit", tmp_path / "credit.svg")
    assert command("eval", run.path, *flags) == 0
    assert "<svg" in (tmp_path / "credit.svg").read_text(encoding="utf-8")


def test_an_absent_agent_has_no_value_and_no_weight(tmp_path):
    run = train(tmp_path / "run", algo="pqn", env=stubs.LeaverJoiner, steps=40)
    credit = run.trace()
    absent = np.isnan(credit.values)
    assert absent.any() and not absent.all(axis=0).any()
    np.testing.assert_array_equal(credit.credit, np.where(absent, np.nan, 1.0))


def test_without_a_mixer_there_are_values_alone_and_the_episode_is_evals(tmp_path):
    run = train(tmp_path / "run", algo="iql", env="fast/simple_spread", steps=40)
    credit = run.trace(seed=3)
    assert credit.values.shape == (25, 3) and credit.credit is None
    assert credit.rewards.sum() == pytest.approx(run.evaluate(1, seed=3).return_mean)


def test_a_run_without_values_is_refused(unbroken, tmp_path):
    with pytest.raises(marl.InputError, match="has none here"):
        unbroken.run.evaluate(1, credit=tmp_path / "credit.png")
