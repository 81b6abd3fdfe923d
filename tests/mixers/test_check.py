"""`marl-run check-mixer` passes sound mixers, and names the fault of each broken one."""

import json

import numpy as np
import pytest

from marl.checks.mixer import check_mixer
from marl.parts import MIXERS
from tests.mixers.support import EXAMPLE, command, zoo


@pytest.mark.parametrize("name", MIXERS.built_in)
def test_built_in_mixers_pass(name):
    report = check_mixer(name, {}, games=False)
    assert report.failed == [] and report.facts["compiles"]
    assert report.facts["monotonic"] == (name != "qplex")


@pytest.mark.parametrize("name", ["LayerAndVariable", "Penalised", "WithDropout", "Constrained", "Caching"])
def test_unusual_mixers_raise_no_false_alarm(name):
    assert check_mixer(zoo(name), {}, games=False).failed == []


@pytest.mark.parametrize(
    ("name", "failed", "words"),
    [
        ("TrailingAxis", ["shapes"], "shape (6, 5, 1)"),
        ("Squeezing", ["shapes"], "shape (7,)"),
        ("TwoAgentsOnly", ["shapes"], "With 3 agents it fails"),
        ("TwoAgentsOnly", ["shapes"], "zoo.py, line"),
        ("NoReturn", ["shapes"], "gives NoneType"),
        ("UnusedWeight", ["gradients"], "No gradient reaches the weight offset"),
        ("SkipsAnAgent", ["gradients"], "No gradient reaches agent 0 of 3"),
        ("InfiniteSlope", ["gradients"], "NaN or infinite on random inputs"),
        ("NanOnPadding", ["gradients"], "NaN or infinite on padding"),
        ("Misspelt", ["shapes"], "Did you mean `call`?"),
        ("SignedWeights", ["igm"], "with the initial weights"),
        ("PositiveAtFirst", ["igm"], "once the weights have moved"),
        ("IllegalMaximum", ["igm"], "not the best joint action"),
        ("BatchLeak", ["leaks"], "leaks across batch:"),
        ("TimeLeak", ["leaks"], "leaks across time:"),
        ("BatchNorm", ["leaks"], "leaks across batch while training"),
        ("RandomConstant", ["target_sync", "reload"], "The target copy gives other values"),
        ("GlobalVariable", ["target_sync"], "no attribute of it"),
        ("SharedVariable", ["target_sync"], "shares the weight offset"),
        ("ChangingNames", ["target_sync", "reload"], "weights of other names"),
        ("DiffersByProcess", ["reload"], "A new instance gives other values"),
        ("NumpyNoise", ["target_sync"], "It draws from np.random"),
        ("Counting", ["target_sync"], "It changes self.calls"),
    ],
)
def test_each_fault_is_named(name, failed, words):
    report = check_mixer(zoo(name), {}, games=False)
    assert report.failed == failed
    assert words in report.checks[failed[0]].detail


def test_a_failed_check_exits_with_1_and_skips_what_depends_on_it(capsys):
    assert command("check-mixer", zoo("TrailingAxis")) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split()[:2] == ["shapes", "FAILED"]
    assert sum("skipped" in line for line in lines) == 5
    assert lines[-1].endswith("TrailingAxis fails: shapes.")


def test_the_fit_of_a_sum_is_the_additive_least_squares_one(capsys):
    assert command("check-mixer", "VDN", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert report["ok"] and list(report["games"]) == ["nonmonotonic", "climbing", "penalty"]
    for game in report["games"].values():
        payoffs = np.array(game["payoffs"])
        best = payoffs.mean(axis=0) + payoffs.mean(axis=1, keepdims=True) - payoffs.mean()
        np.testing.assert_allclose(game["q_tot"], best, atol=0.05)
    assert report["games"]["nonmonotonic"]["greedy_payoff"] == 0


def test_qplex_fits_the_nonmonotonic_game():
    game = check_mixer("qplex", {}).facts["games"]["nonmonotonic"]
    assert game["greedy"] == [0, 0]
    np.testing.assert_allclose(game["q_tot"], game["payoffs"], atol=0.3)


def test_the_example_passes_and_its_tables_stand_beside_the_payoffs(capsys):
    assert command("check-mixer", EXAMPLE, "--set", "mixer_args.width=8") == 0
    out = capsys.readouterr().out
    assert "8 -12 -12 -6.2 -4.9 -4.9" in " ".join(out.split())
    assert out.rstrip().endswith("passes every check.")


def test_an_uncompilable_mixer_passes_with_a_note(capsys):
    assert command("check-mixer", zoo("Uncompilable"), "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert report["compiles"] is False and "numpy" in report["compile_error"]
    assert report["games"]["nonmonotonic"]["greedy_payoff"] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["qmx"], "Did you mean 'qmix'"),
        (["nowhere.py:Mine"], "nowhere.py is missing"),
        ([zoo("total")], "subclass of marl.mixers.Mixer"),
        (["qmix", "--set", "mixer_args.embd=8"], "Did you mean 'embed'"),
        (["qmix", "--set", "embed=8"], "mixer_args.embed=VALUE"),
        (["qplex", "--set", "mixer_args.heads=0"], "Cannot build the mixer qplex"),
    ],
)
def test_bad_input_exits_with_2(arguments, words, capsys):
    assert command("check-mixer", *arguments) == 2
    assert words in capsys.readouterr().err
