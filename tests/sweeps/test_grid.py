import json
import linecache
import shutil
from pathlib import Path

import pytest

import marl
from marl import InputError
from marl.config.sources import read_config
from marl.sweeps.api import dry_run, run_sweep
from marl.sweeps.folder import Cell, SweepFolder
from tests.envs.stubs import Stub
from tests.runs import contents, status
from tests.sweeps.parts import Paid
from tests.sweeps.support import IDLE, PAID, record, results, write


def test_a_second_go_trains_only_what_is_new_and_refuses_what_has_changed(tmp_path, inline, caplog):
    out = tmp_path / "out"
    run_sweep(write(tmp_path, base=IDLE, grid={"env_args.wage": [1]}, seeds=[1]), out)
    cell = {
        "path": "env_args.wage=1/seed=1",
        "seed": 1,
        "config": IDLE | {"env_args": {"wage": 1}, "seed": 1},
    }
    assert record(out) == {"format_version": 1, "cells": [cell]}

    outcome = run_sweep(write(tmp_path, base=IDLE, grid={"env_args.wage": [2, 1]}, seeds=[1]), out)
    assert "2 finished" in outcome.result.summary and len(inline) == 2
    assert [rows[-1]["eval_return_mean"] for rows in results(out).values()] == [20, 10]

    run_sweep(write(tmp_path, base=IDLE | {"env_args.wage": 2}, seeds=[1]), out)  # the same run, written anew
    assert len(inline) == 2 and "no longer asks for are kept: 1" in caplog.text

    before = contents(out)
    with pytest.raises(InputError, match="was made with steps 40, and the sweep now has 50"):
        run_sweep(write(tmp_path, base=IDLE | {"steps": 50}, grid={"env_args.wage": [3, 1]}, seeds=[1]), out)
    with pytest.raises(InputError, match="holds a grid"):
        run_sweep(write(tmp_path, base=IDLE, search={"trials": 1, "space": {"lr": [1]}}), out)
    assert contents(out) == before


def test_a_failed_run_stops_no_other_and_is_resumed_next_time(tmp_path, inline):
    fault, out = tmp_path / "fault", tmp_path / "out"
    fault.touch()
    sweep = write(tmp_path, base=IDLE | {"steps": 80}, grid={"env_args.fault": [str(fault), None]})
    outcome = run_sweep(sweep, out)
    assert list(outcome.failures) == inline[:1] and "the belt snapped" in outcome.failures[inline[0]]
    assert "1 finished, 1 failed" in outcome.result.summary
    fault.unlink()
    assert not run_sweep(sweep, out).failures
    assert inline[2:] == inline[:1] and status(inline[0]) == "finished"


def test_a_folder_that_is_not_ours_to_use_is_refused(tmp_path, inline):
    sweep, out = write(tmp_path, base=IDLE), tmp_path / "out"
    with pytest.raises(InputError, match="neither empty nor a sweep"):
        run_sweep(sweep, tmp_path)
    with SweepFolder(out).locked(), pytest.raises(InputError, match="Another process"):
        run_sweep(sweep, out)
    cells = [{"path": "../elsewhere", "seed": 0, "config": {}}]
    for version, message in ((1, "damaged"), (2, "Upgrade")):
        (out / "sweep.json").write_text(json.dumps({"format_version": version, "cells": cells}))
        with pytest.raises(InputError, match=message):
            run_sweep(sweep, out)
    assert not inline


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"mixer_args.embd": [16]}, "embd"),
        ({"mixer_args.embed": [16, -4]}, "With mixer_args.embed=-4"),
        ({"encoder": ["nowhere.py:Encoder"]}, "nowhere.py"),
    ],
)
def test_a_bad_mixer_or_encoder_is_refused_before_any_run(tmp_path, inline, grid, message):
    with pytest.raises(InputError, match=message):
        run_sweep(write(tmp_path, base=IDLE | {"algo": "qmix"}, grid=grid), tmp_path / "out")
    assert not inline and not (tmp_path / "out").exists()


def test_a_dry_run_lists_the_cells_that_index_trains(tmp_path, inline):
    sweep, out = write(tmp_path, base=IDLE, grid={"env_args.wage": [1, 2]}, seeds=[5, 6]), tmp_path / "out"
    assert dry_run(sweep, out).splitlines()[2:] == [
        "2  env_args.wage=1/seed=6  40 steps  waiting",
        "3  env_args.wage=2/seed=6  40 steps  waiting",
        "Runs: 4. --index takes 0 to 3.",
    ]
    assert not out.exists() and not inline
    marl.sweep(sweep, out=out, index=2)
    with SweepFolder(out).locked():  # once the plan is saved, a job needs no turn
        (run,) = marl.sweep(sweep, out=out, index=2).runs
    assert inline == [run.path] == [out / "env_args.wage=1/seed=6"]
    assert [cell["seed"] for cell in record(out)["cells"]] == [5, 5, 6, 6]
    assert dry_run(sweep, out, index=2).startswith("2  env_args.wage=1/seed=6  40 steps  finished\nRuns")
    for index in (-1, 4):
        with pytest.raises(InputError, match="from 0 to 3"):
            marl.sweep(sweep, out=out, index=index)


def test_a_run_that_another_job_has_just_begun_is_the_sweeps_own(tmp_path):
    wanted, first = [({}, {"seed": 1})], SweepFolder(tmp_path)
    (cell,) = first.place(wanted)
    first.save()
    second = SweepFolder(tmp_path)
    (tmp_path / cell.path).mkdir()
    (tmp_path / cell.path / "run.json").touch()
    assert second.place(wanted) == [cell] and second.is_saved()


def test_a_sweep_from_python_takes_labelled_configs_and_objects(tmp_path, inline, capsys):
    configs = [{"label": "Poor"}, {"label": "Rich", "env_args": {"wage": 2}, "eval_env_args": {}}]
    sweep = {"base": IDLE | {"env": Paid}, "grid": {"config": configs}, "seeds": range(1, 2)}
    result = marl.sweep(sweep, out=tmp_path / "out", progress=False)
    assert [run.path.parent.name for run in result.runs] == ["config=Poor", "config=Rich"]
    assert (
        record(result.path)["cells"][0]["config"]["env"] == PAID
        and ": starting" not in capsys.readouterr().err
    )
    assert [row[0] for row in marl.report(result).tables["results"].rows] == ["Poor", "Rich"]


@pytest.mark.slow
def test_a_notebooks_class_may_be_defined_again_but_not_edited(tmp_path, monkeypatch):
    def sweep_with(wage, seeds):
        text = f"class Mine(Stub):\n    def reward(self, agent, action):\n        return {wage}\n"
        name = f"{tmp_path}/cell-{wage}-{len(seeds)}.py"
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        cell = {"__name__": "__main__", "Stub": Stub}
        exec(compile(text, name, "exec"), cell)
        return marl.sweep({"base": IDLE | {"env": cell["Mine"]}, "seeds": seeds}, out=tmp_path / "out")

    sweep_with(1, [1])
    assert len(sweep_with(1, [1]).runs) == 1
    with pytest.raises(marl.InputError, match="__main__:Mine has been edited"):
        sweep_with(2, [1])


def test_a_released_sweep_goes_on_and_may_get_a_label(tmp_path, inline):
    out = shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/sweep", tmp_path / "out")
    sweep, before = out / "sweep.yaml", contents(out / "algo=vdn/seed=1")
    marl.sweep(sweep, out=out)
    sweep.write_text(sweep.read_text().replace("base: {", "base: {label: Ours, "))
    assert len(marl.sweep(sweep, out=out).runs) == 2
    assert inline == [out / "algo=vdn/seed=2"] and contents(out / "algo=vdn/seed=1") == before
    assert [row[1:4] for row in marl.report(out).tables["scores"].rows] == [["Ours", 40, 2]]


def test_a_new_seed_has_the_defaults_of_a_released_one_and_a_new_setting_is_warned_of(tmp_path, caplog):
    out = shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/sweep", tmp_path / "out")
    folder = SweepFolder(out)
    first, second = folder.recorded
    stored = read_config(out / first.path / "config.yaml").values
    assert folder.settings(second) == stored | {"seed": 2}
    folder.warn_of_other_defaults([second])
    assert not caplog.messages
    folder.warn_of_other_defaults([Cell("algo=qmix/seed=1", 1, first.config | {"algo": "qmix"})])
    assert "another release's defaults, and algo=qmix/seed=1" in caplog.text


def test_seeds_train_in_a_row_and_a_key_must_matter_in_some_run(tmp_path, inline):
    base = IDLE | {"priorities.beta": 0.9}
    with pytest.raises(InputError, match=r"priorities\.beta would be ignored in every run"):
        run_sweep({"base": base, "grid": {"lr": [0.1, 0.2]}}, tmp_path)
    assert not run_sweep(
        {"base": base, "grid": {"priorities.alpha": [0, 1]}, "seeds": [1, 2]}, tmp_path
    ).failures
    assert [path.name for path in inline] == ["seed=1", "seed=2"] * 2


def test_the_runs_warnings_are_shown_once_each(tmp_path, inline, monkeypatch, caplog):
    def train(out, **_):
        Path(out).mkdir()
        run = {"format_version": 1, "status": "finished", "warnings": [f"{out} is odd."]}
        (Path(out) / "run.json").write_text(json.dumps(run))

    monkeypatch.setattr("marl.sweeps.job.train", train)
    run_sweep({"base": IDLE, "seeds": [1, 2]}, tmp_path)
    assert caplog.messages == [f"seed=1: {tmp_path}/seed=1 is odd."]
