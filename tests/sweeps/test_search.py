import json
import shutil

import pytest

import marl
from marl import InputError, extras
from marl.config.sources import read_config
from marl.sweeps.api import run_sweep
from marl.sweeps.pruning import is_behind
from tests.runs import status
from tests.sweeps.support import IDLE, record, results, write

BASE = {key: value for key, value in IDLE.items() if key != "hidden_size"}  # `layers` sets the widths
SPACE = {"env_args.wage": {"low": 0.0, "high": 1.0}, "gamma": {"low": 0, "high": 1}, "layers": [[2], [2, 2]]}
SPACE |= {"batch_size": {"low": 2, "high": 64, "log": True}}


def test_the_median_rule_waits_for_three_rivals_and_a_quarter_of_the_run():
    rivals = [{10: value, 30: value, 100: value} for value in (1.0, 2.0, 9.0)]
    assert is_behind({10: 0.0, 30: 1.9}, rivals, 100)
    assert not is_behind({10: 2.1, 30: 0.0}, rivals, 100)
    assert not is_behind({10: 0.0}, rivals, 100)
    assert not is_behind({10: 0.0, 30: 0.0}, rivals[:2], 100)


@pytest.mark.parametrize("trials", [5, pytest.param(10, marks=pytest.mark.slow)])  # the tenth is from TPE
def test_a_search_prunes_names_the_best_and_goes_on_as_if_unbroken(tmp_path, inline, trials):
    out, search = tmp_path / "out", {"trials": trials, "batch": 3, "space": SPACE}
    sweep = write(tmp_path, base=BASE, search=search, seeds=[1, 2])
    summary = run_sweep(sweep, out).result.summary
    whole = record(out), results(out)
    configs = [cell["config"] for cell in whole[0]["cells"] if cell["seed"] == 1]
    assert all(0 < config["gamma"] < 1 and type(config["batch_size"]) is int for config in configs)

    wages = [config["env_args"]["wage"] for config in configs]
    assert f"is number {wages.index(max(wages))}, with a return of {10 * max(wages):.4g}" in summary
    assert read_config(out / "best.yaml").values["env_args"]["wage"] == max(wages)
    pruned = [n for n in range(trials) if status(out / f"trial={n}/seed=1") == "stopped"]
    behind = [n for n in range(trials)[3:6] if wages[n] < sorted(wages[:3])[1]]
    assert [n for n in pruned if n < 6] == behind
    run = marl.Run(out / f"trial={pruned[0]}/seed=1")
    assert run.metrics()[-1]["step"] == 10 and not (run.path.parent / "seed=2").exists()
    assert run.evaluate(1).return_mean == pytest.approx(10 * wages[pruned[0]])

    shutil.rmtree(run.path)
    cut = record(out)
    del cut["search"]["draws"][3:]  # they must be drawn the same again
    (out / "sweep.json").write_text(json.dumps(cut))
    inline.clear()
    assert run_sweep(sweep, out, jobs=3).result.summary == summary
    assert inline == [run.path] and results(out) == whole[1] and record(out)["search"] == whole[0]["search"]

    with pytest.raises(InputError, match="began with batch 3, and the sweep now has 2"):
        run_sweep(write(tmp_path, base=BASE, search=search | {"batch": 2}, seeds=[1, 2]), out)


def test_rivals_that_were_evaluated_at_other_steps_still_prune():
    rivals = [{0: 0.0, step: step / 10, 100: 10.0} for step in (24, 32, 48)]
    assert is_behind({0: 9.0, 30: 2.9}, rivals, 100)
    assert not is_behind({0: 0.0, 30: 3.1}, rivals, 100)


def test_a_search_is_won_by_its_metric(tmp_path, inline):
    search = {"trials": 3, "space": {"env_args.wage": {"low": 0.0, "high": 1.0}}}
    result = marl.sweep({"base": IDLE | {"metric": "-return"}, "search": search}, out=tmp_path)
    least = min(cell["config"]["env_args"]["wage"] for cell in record(tmp_path)["cells"])
    assert result.best["env_args"]["wage"] == least and f"a return of {10 * least:.4g}" in result.summary
    with pytest.raises(InputError, match="--index is for a grid"):
        marl.sweep({"base": IDLE, "search": search}, out=tmp_path, index=0)


def test_the_best_settings_leave_out_a_key_that_only_other_trials_used(tmp_path, inline):
    configs = {"trials": 1, "space": {"priorities.alpha": [0.5, 0]}, "seed": 1}
    best = marl.sweep({"base": IDLE | {"priorities.beta": 0.9}, "search": configs}, out=tmp_path).best
    assert best["priorities"] == {"alpha": 0}


def test_a_search_without_optuna_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install optuna"):
        run_sweep(write(tmp_path, base=IDLE, search={"trials": 1, "space": SPACE}), tmp_path / "out")


@pytest.mark.parametrize(("limit", "wage"), [(7, 1), (1, None)])
def test_the_winner_is_the_best_trial_that_meets_the_limits(tmp_path, inline, limit, wage):
    base = IDLE | {"env": "tests.sweeps.parts:Costly", "limits": {"cost": limit}}
    search = {"trials": 5, "prune": False, "space": {"env_args.wage": [1, 2]}}
    outcome = run_sweep(write(tmp_path, base=base, search=search, seeds=[1]), tmp_path / "out")
    assert {cell["config"]["env_args"]["wage"] for cell in record(tmp_path / "out")["cells"]} == {1, 2}
    assert (outcome.result.best or {}).get("env_args", {}).get("wage") == wage
    assert outcome.lacks_winner == ("No trial meets the limits" in outcome.result.summary) == (wage is None)
