"""Runs in one process share their traces, and each has the numbers that it would have had alone."""

import pytest

from marl.kernels.compiled import Compiled
from marl.runners import reuse
from tests.runs import TINY, outcome, train

SHORT = {"steps": 60, "eval_every": 0, "checkpoint_every": 0, "core": "none"}


@pytest.fixture
def traced(monkeypatch):
    """The inputs' keys of each function that is traced."""
    calls, trace = [], Compiled.trace
    monkeypatch.setattr(
        Compiled, "trace", lambda self, inputs: calls.append(set(inputs)) or trace(self, inputs)
    )
    monkeypatch.setattr(reuse, "_idle", [])
    return calls


@pytest.mark.parametrize("algo", ["qmix", "mappo"])
def test_another_seed_reuses_the_traces_and_keeps_its_own_numbers(algo, traced, tmp_path):
    base = (
        {key: x for key, x in TINY.items() if algo == "qmix" or key != "batch_size"} | SHORT | {"algo": algo}
    )
    alone = outcome(train(tmp_path / "alone", base, seed=2))
    traced.clear()
    other = outcome(train(tmp_path / "other", base, seed=1))
    assert outcome(train(tmp_path / "again", base, seed=2)) == alone != other
    assert not any(keys & {"rates", "obs"} for keys in traced)


def test_a_key_that_a_loss_reads_gets_a_trace_of_its_own(traced, tmp_path, linear):
    for name, gamma in (("a", 0.5), ("b", 0.6), ("c", 0.5)):
        train(tmp_path / name, TINY | SHORT, algo="linear", gamma=gamma)
    assert [kept.system.updater.learner.config.gamma for kept in reuse._idle] == [0.6, 0.5]
