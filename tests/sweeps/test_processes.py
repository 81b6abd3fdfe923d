"""The command itself, with real workers."""

import json
import re
import sys
from pathlib import Path

import pytest

import marl
from marl.store.folder import RunFolder
from marl.sweeps.api import run_sweep
from marl.sweeps.status import run_status
from tests.runs import checkpoints, outcome, python, status
from tests.sweeps.parts import Paid
from tests.sweeps.support import IDLE, PAID, launch, record, results, wait_for, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends signals and reads /proc")

WATCHED = (
    "import atexit, sys; from marl.cli import main; "
    "atexit.register(lambda: print('tensorflow' in sys.modules)); main()"
)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_bad_env_in_the_grid_is_refused_with_status_2(tmp_path):
    sweep = write(tmp_path, base=IDLE, grid={"env": [PAID, "games/two_stp"]})
    done = python("-c", WATCHED, "sweep", sweep, "--out", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "False\n")
    assert "games/two_step" in done.stderr and "Traceback" not in done.stderr


def test_a_worker_does_not_outlive_a_killed_sweep(tmp_path):
    note = tmp_path / "pid"
    base = {"algo": "vdn", "env": "tests.sweeps.parts:stuck", "env_args": {"note": str(note)}}
    with launch(write(tmp_path, base=base), tmp_path / "out") as sweep:
        wait_for(lambda: note.exists() and note.read_text())
        assert is_alive(note.read_text())
        sweep.kill()
    wait_for(lambda: not is_alive(note.read_text()), seconds=20)


@pytest.mark.slow
def test_a_failed_run_is_listed_with_status_1(tmp_path):
    sweep = write(tmp_path, base=IDLE | {"steps": 80, "env_args.fault": __file__})
    done = python("-c", WATCHED, "sweep", sweep, "--out", tmp_path / "out")
    assert done.returncode == 1 and done.stdout.endswith("1 failed.\nFalse\n")
    assert "the belt snapped" in done.stderr and "belt" in (tmp_path / "out/seed=0.log").read_text()


@pytest.mark.slow
def test_a_sweep_that_is_stopped_and_killed_ends_as_an_unbroken_one(tmp_path, inline):
    base = {"algo": "vdn", "env": PAID, "steps": 400, "core": "none", "workers": 0, "env_args.pause": 0.003}
    sweep, out = write(tmp_path, base=base, seeds=[1, 2]), tmp_path / "out"
    runs = [out / "seed=1", out / "seed=2"]
    with launch(sweep, out) as process:
        wait_for(lambda: checkpoints(runs[0]))
        process.terminate()
    assert process.returncode == 143 and status(runs[0]) == "interrupted" and not runs[1].exists()
    with launch(sweep, out, "--jobs", 2) as process:
        wait_for(lambda: len(checkpoints(runs[1])) > 1)
        process.kill()
    assert status(runs[1]) == "running"
    assert launch(sweep, out, "--jobs", 2).wait() == 0
    run_sweep(sweep, tmp_path / "unbroken")
    assert record(out) == record(tmp_path / "unbroken") and results(out) == results(tmp_path / "unbroken")
    assert untimed_report(out) == untimed_report(tmp_path / "unbroken")


@pytest.mark.slow
def test_cells_started_at_once_and_killed_give_the_report_of_one_sweep(tmp_path, inline):
    base = {"algo": "vdn", "env": PAID, "steps": 400, "core": "none", "workers": 0, "env_args.pause": 0.003}
    sweep, out = write(tmp_path, base=base, grid={"env_args.wage": [1, 2]}, seeds=[1, 2]), tmp_path / "out"
    jobs, victim = [launch(sweep, out, "--index", i) for i in range(4)], out / "env_args.wage=2/seed=1"
    wait_for(lambda: checkpoints(victim))
    assert run_status(RunFolder(victim)).status == "running"
    jobs[1].kill()
    wait_for(lambda: run_status(RunFolder(victim)).status == "dead")
    jobs.append(launch(sweep, out, "--index", 1))
    assert [job.wait() for job in jobs] == [0, -9, 0, 0, 0]
    run_sweep(sweep, tmp_path / "whole")
    assert record(out) == record(tmp_path / "whole")
    assert untimed_report(out) == untimed_report(tmp_path / "whole")


@pytest.mark.slow
def test_a_class_that_no_other_process_can_import_is_trained(tmp_path):
    class Generous(Paid):
        def reward(self, agent, action):
            return 3.0

    (run,) = marl.sweep({"base": IDLE | {"env": Generous}}, out=tmp_path, progress=False).runs
    assert run.metrics()[-1]["eval_return_mean"] == 30


COUNTING = """
import os
from pathlib import Path
{imports}
from tests.sweeps.parts import Paid

copies = []


class Counting(Paid):
    def __init__(self, note):
        super().__init__()
        copies.append(1)
        with Path(note).open("a") as file:
            file.write(f"{{os.getpid()}} {{len(copies)}}\\n")
"""


@pytest.mark.parametrize(
    ("imports", "processes"), [("", 1), pytest.param("import yaml", 3, marks=pytest.mark.slow)]
)
def test_a_worker_stays_if_it_can_give_each_job_fresh_globals(tmp_path, imports, processes):
    (tmp_path / "counting.py").write_text(COUNTING.format(imports=imports))
    base = IDLE | {"env": f"{tmp_path}/counting.py:Counting", "env_args.note": str(tmp_path / "note")}
    assert not run_sweep({"base": base, "seeds": [1, 2]}, tmp_path / "out").failures
    pids, counts = zip(*map(str.split, (tmp_path / "note").read_text().splitlines()), strict=True)
    assert len(set(pids)) == processes and not any(map(is_alive, pids))
    assert counts.count("1") == 3  # the check, and each run


@pytest.mark.slow
def test_each_run_has_the_numbers_and_the_runtime_that_it_has_alone(tmp_path):
    base = {"algo": "qmix", "env": "games/two_step", "steps": 300}
    grid = {"config": [{"label": "a"}, {"label": "b", "threads": 2, "onednn": True}]}
    sweep = {"base": base, "grid": grid, "seeds": [1, 2]}
    run_sweep(sweep, tmp_path / "all")
    for index in (2, 3):
        run_sweep(sweep, tmp_path / "alone", index=index)
    runtimes = []
    for name in "ab":
        together, alone = (tmp_path / f"{out}/config={name}/seed=2" for out in ("all", "alone"))
        assert outcome(together) == outcome(alone)
        runtimes.append(RunFolder(together).record()["runtime"])
        assert runtimes[-1] == RunFolder(alone).record()["runtime"]
    # TensorFlow takes oneDNN only on some processors.
    assert [runtime["threads"] for runtime in runtimes] == [1, 2] and not runtimes[0]["onednn"]


def untimed(entry):
    rows = {"rows": [row[::2] for row in entry["rows"]]} if "rows" in entry else {}
    return {key: value for key, value in entry.items() if "second" not in key} | rows


def untimed_report(sweep):
    """Every file of a report, less its timings. The page holds the figures by time, so its images go."""
    out = sweep.with_name(f"{sweep.name}-report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("marl.reports.tables._cpu_minutes", lambda group: 1.0)
        marl.report([sweep], out)
    files = {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*.*") if "by-time" not in p.name}
    files["curves.json"] = json.loads(files["curves.json"], object_hook=untimed)
    files["report.html"] = re.sub(rb'src="data:[^"]*"', b"", files["report.html"])
    assert len(files) > 10
    return files
