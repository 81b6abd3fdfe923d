"""The commands: what they print, and how they exit."""

import io
import json
import logging
import os
import shlex
import signal
import subprocess
import sys
import time
import warnings
from functools import partial

import pytest

import marl
from marl.cli import main
from tests.runs import (
    LINEAR,
    ROOT,
    TINY,
    UNEVEN,
    checkpoints,
    fresh_environment,
    outcome,
    python,
    status,
    train,
)

SETTINGS = [f"--set={key}={value}" for key, value in (TINY | {"core": "none", "workers": 1}).items()]
WATCHED = (
    "import atexit, sys; from marl.cli import main; "
    "atexit.register(lambda: print('tensorflow' in sys.modules, file=sys.stderr)); main()"
)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path, request):
    """Run a command in this process, in an empty folder. Gives its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    for logger in map(logging.getLogger, ("marl", "marl_envs")):
        monkeypatch.setattr(logger, "handlers", [])
        monkeypatch.setattr(logger, "propagate", True)
        request.addfinalizer(partial(logger.setLevel, logger.level))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["marl-run", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("--help", 0),
        ("list", 0),
        ("train --algo qmix --env games/two_step --set batchsize=3", 2),
        ("train --algo qmix --env games/two_step --set mixer=qmx", 2),
        ("collect random --env games/two_step --episodes 2 --out d.h5", 0),
    ],
)
def test_tensorflow_is_not_loaded_where_it_is_not_needed(tmp_path, line, code):
    done = python("-c", WATCHED, *line.split(), cwd=tmp_path)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (code, "False")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --algo qmix", "No env"),
        ("train --algo qmx --env games/two_step", "'qmix'"),
        ("train absent.yaml", "no config file"),
        ("train --algo qmix --env games/two_step --steps 0", "whole number"),
        ("train --algo qmix --env games/two_step --seed 1 --set seed=2", "disagree"),
        ("train --algo qmix --set dataset=absent.h5", "does not exist"),
        ("resume absent", "not a run folder"),
        ("eval absent", "no policy"),
        ("eval random", "No env"),
        ("eval random --env games/two_step --seed -1", "at least 0"),
        ("eval random --env games/two_step --set lr=1", "not a setting"),
        ("eval random --set eval_env=games/two_step", "Use env instead"),
        ("eval random --env games/two_step --credit a.png", "needs a run folder"),
        ("export absent --out new/policy", "not a run folder"),
        ("collect random --env games/two_stp --episodes 1 --out new/d.h5", "games/two_step"),
        ("list algoes", "'algos'"),
    ],
)
def test_bad_input_exits_with_2_in_a_few_lines_and_leaves_nothing(cli, tmp_path, line, message):
    code, out, err = cli(*line.split())
    assert (code, out) == (2, "") and message in err and len(err.splitlines()) <= 5
    assert not list(tmp_path.iterdir())


def test_an_env_that_fails_exits_with_1_and_leaves_no_half_file(cli, tmp_path):
    code, _, err = cli(
        "collect", "random", "--env", "tests.envs.stubs:Raising", "--episodes", 2, "--out", "d.h5"
    )
    assert code == 1 and "the conveyor jammed" in err and not list(tmp_path.iterdir())


def test_from_training_to_an_export_and_back_through_a_dataset(cli, tmp_path):
    small = ["--algo", "vdn", "--steps", "2e2", "--set", "core=none", "--set", "hidden_size=8"]
    code, out, err = cli("train", "--env", UNEVEN, *small)
    (run,) = tmp_path.glob("runs/*")
    assert code == 0 and "Greedy team return after 200 steps" in out and f"{run.name}/curve.png" in out
    assert "of memory" in err and "200/200 steps" in err and "\x1b" not in err

    code, out, _ = cli("eval", run, "--episodes", 3, "--json", "--video", "a.gif", "--credit", "credit.png")
    scores = json.loads(out)
    assert (
        code == 0 and {"return_mean", "return_std", "length_mean"} < scores.keys() and scores["episodes"] == 3
    )
    assert (tmp_path / "a.gif").exists() and (tmp_path / "credit.png").exists()

    assert "acts as the trainer does" in cli("export", run, "--format", "onnx", "--out", "policy")[1]
    assert json.loads(cli("eval", "policy", "--env", UNEVEN, "--episodes", 3, "--json")[1]) == scores
    flags = ["--env", UNEVEN, "--episodes", 9, "--epsilon", 0.5, "--out", "d.h5"]
    assert "Wrote 9 episodes" in cli("collect", "policy", *flags)[1]
    code, out, _ = cli("train", "--set", "dataset=d.h5", "--out", "offline", *small)
    assert code == 0 and "marl-run eval offline --env" in out

    code, out, err = cli("resume", run)
    assert code == 0 and err.startswith("warning: ") and "after 200 steps" in out


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits")
def test_a_disk_that_fills_while_collecting_gets_a_message(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)); "
    line = "collect random --env fast/simple_spread --episodes 500 --out d.h5"
    done = python("-c", limit + "from marl.cli import main; main()", *line.split(), cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.startswith("error: Cannot write d.h5")
    assert len(done.stderr.splitlines()) == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("stub", "words"), [("Raising", "conveyor jammed"), ("Dying", "died")])
def test_a_worker_that_fails_ends_training_with_status_1(cli, stub, words, monkeypatch, linear):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    line = f"train --algo linear --env tests.envs.stubs:{stub} --steps 400 --set workers=1"
    code, _, err = cli(*line.split(), "--out", "run")
    assert code == 1 and words in err and status("run") == "failed"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.slow
def test_real_signals_to_fresh_processes_end_as_an_unbroken_run_does(tmp_path):
    run, steps, last = tmp_path / "run", 2000, []
    command = ["train", *(s for s in SETTINGS if "steps=400" not in s), "--steps", steps, "--out", run]
    for number, code in [(signal.SIGINT, 130), (signal.SIGKILL, -9), (signal.SIGTERM, 143)]:
        line = [sys.executable, "-m", "marl", *map(str, command)]
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen(line, cwd=ROOT, env=fresh_environment(), **options) as process:
            while checkpoints(run)[:1] in ([], last) and process.poll() is None:
                time.sleep(0.01)
            os.killpg(process.pid, number)  # as a terminal does: to the env workers too
            said = process.communicate()[1]
        assert process.returncode == code and "Traceback" not in said
        assert status(run) == ("running" if code < 0 else "interrupted")
        assert ("marl-run resume" in said) == (code > 0)
        command, last = ["resume", run], checkpoints(run)[:1]
    done = python("-m", "marl", *command)
    notes = [line for line in done.stderr.splitlines() if " steps/s" not in line]
    assert done.returncode == 0
    assert all(line.startswith(("Importing env", "Resuming", "warning: The final")) for line in notes)
    assert outcome(run) == outcome(train(tmp_path / "unbroken", core="none", steps=steps))


def test_tensorflow_makes_no_noise(tmp_path):
    script = (
        "import logging, marl; logging.getLogger('marl').disabled = True; "  # it warns of so short a run
        "run = marl.train(algo='iql', env='games/two_step', steps=20, core='none', "
        "layer_norm=True, out='run', progress=False); "
        "marl.load_policy(run.export('saved')); run.export('policy.onnx')"
    )
    done = python("-c", script, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_what_native_code_prints_stays_out_of_the_result():
    script = (
        "import ctypes, os\nfrom marl.cli.options import clean_stdout\n"
        "with clean_stdout(): os.write(1, b'banner'); ctypes.CDLL(None).printf(b'buffered')\nprint('result')"
    )
    done = python("-c", script)
    assert (done.stdout, done.stderr) == ("result\n", "bannerbuffered")


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize("tail", ["2>&1 | head -c 1", ">&- 2>&-"])
def test_a_command_goes_on_when_nobody_reads_its_output(tmp_path, tail):
    line = "collect random --env tests.training.parts:Chatty --episodes 40 --out d.h5"
    script = f"({shlex.quote(sys.executable)} -m marl {line}; echo $? > status) {tail}"
    subprocess.run(script, shell=True, cwd=tmp_path, env=fresh_environment(), capture_output=True)
    assert (tmp_path / "status").read_text() == "0\n" and (tmp_path / "d.h5").exists()


def test_a_run_goes_on_when_its_progress_and_its_workers_prints_have_no_reader(tmp_path, linear, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    saved = os.dup(2)
    try:
        os.dup2(writer, 2)
        with os.fdopen(writer, "w") as broken, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", broken)
            marl.train(
                out=tmp_path, **LINEAR | {"env": "tests.training.parts:Chatty", "workers": 1, "steps": 30}
            )
    finally:
        os.dup2(saved, 2)
        os.close(saved)
    assert status(tmp_path) == "finished"


def test_output_in_an_encoding_without_greek_letters_is_no_crash(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert cli("list", "algos")[0] == 0 and b"Q(?)" in stream.buffer.getvalue()
