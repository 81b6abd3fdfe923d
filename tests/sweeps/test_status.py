import json

import pytest

from marl import InputError
from marl.store.folder import RunFolder
from marl.sweeps.status import status
from tests.reports.support import make_plan, make_run
from tests.runs import contents


def test_a_run_is_dead_once_no_process_holds_it(tmp_path):
    folder = RunFolder(make_run(tmp_path / "run", [1, 2], status="running", reached=0.5, wins=[0, 0.75]))
    with folder.locked():
        data, text = status(folder.path)
    assert (data["status"], data["alive"], data["step"], data["steps"]) == ("running", True, 500, 1000)
    assert "return 2, win rate 75% at step 500" in text and "resume" not in text
    before = contents(tmp_path)
    data, text = status(folder.path)
    assert (data["status"], data["alive"]) == ("dead", False) and f"marl-run resume {folder.path}" in text
    assert contents(tmp_path) == before


def test_without_locks_a_run_is_not_called_dead(tmp_path, monkeypatch):
    def unsupported(*_, **__):
        raise OSError("no locks")

    (make_run(tmp_path / "run", status="running") / ".lock").touch()
    monkeypatch.setattr("filelock.lock_descriptor", unsupported)
    data, _ = status(tmp_path / "run")
    assert (data["status"], data["alive"]) == ("running", None)


def test_a_sweep_lists_its_runs_their_warnings_and_what_to_start_again(tmp_path):
    for seed, state in enumerate(["finished", "running", "failed", "finished"]):
        RunFolder(make_run(tmp_path / str(seed), seed=seed, status=state)).note(warnings=["Odd."])
    (tmp_path / "3/run.json").write_text("{")
    make_plan(tmp_path, [(str(seed), seed, {"seed": seed}) for seed in range(5)])
    data, text = status(tmp_path)
    states = [run["status"] for run in json.loads(json.dumps(data))["runs"]]
    assert states == ["finished", "dead", "failed", "damaged", "waiting"]
    assert text.startswith("0  0  finished  1,000/1,000  return 1\n")
    assert "Warning from 3 of them: Odd." in text and text.endswith("--index for: 1,2")


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no run\.json and no sweep\.json"):
        status(tmp_path)
