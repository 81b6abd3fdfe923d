import json

import pytest

from marl import InputError
from marl.sweeps.api import run_sweep
from marl.sweeps.folder import SweepFolder
from tests.runs import contents, status
from tests.sweeps.support import IDLE, record, results, write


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
    assert "2 finished" in outcome.summary and len(inline) == 2
    assert [rows[-1]["eval_return_mean"] for rows in results(out).values()] == [10, 20]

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
    assert "1 finished, 1 failed" in outcome.summary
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
