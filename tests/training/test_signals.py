"""A run answers signals, whatever it is busy with."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest

import marl
from marl.data import replay
from marl.runners import learning
from marl.store import archive
from marl.training import loop
from marl.training.signals import StopRequest
from tests.linear import NumPyUpdater
from tests.runs import LINEAR, ROOT, at_steps, checkpoints, fresh_environment, outcome, resume, status, train

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends POSIX signals")

HUNG = """
from marl.training import signals
from marl_envs.config import EnvConfig
from tests.envs.support import open_env, play
from tests.training import parts

signals._SECONDS_TO_UNWIND, fault = 0.5, parts.FAULTS["{how}"]
parts.FAULTS["{how}"] = lambda: print("stuck", flush=True) or fault()
with signals.StopRequest():
    play(open_env(EnvConfig(parts.Flaky, dict(how="{how}", training_only=False)), 1), seed=7)
"""


@pytest.mark.parametrize(
    ("how", "second", "place"),
    [("hang", signal.SIGTERM, "wait_for_ever"), ("deadlock", signal.SIGINT, "deadlock")],
)
def test_with_a_hung_env_a_first_signal_says_so_and_a_second_stops(how, second, place):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", HUNG.format(how=how)]
    with subprocess.Popen(command, cwd=ROOT, env=fresh_environment(), **pipes) as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            process.terminate()
            assert f"waiting for the env (in {place}, " in process.stderr.readline()
            process.send_signal(second)
            assert process.wait(60) == 128 + second
        finally:
            process.kill()


def test_a_signal_that_is_merely_passed_on_again_does_not_cost_the_checkpoint():
    with StopRequest() as stop:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.raise_signal(number)
    assert stop.number == signal.SIGINT


def test_a_hangup_checkpoints_unless_it_is_ignored_as_under_nohup(killed, unbroken):
    hang_up = lambda _: os.kill(os.getpid(), signal.SIGHUP)  # noqa: E731
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with at_steps({320: hang_up}), pytest.raises(SystemExit, match="129"):
            resume(killed)
        assert status(killed) == "interrupted" and checkpoints(killed)[0].stem.endswith("330")
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with at_steps({350: hang_up}):
            assert outcome(resume(killed)) == unbroken.outcome
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("steps", [100, 200], ids=["at the end", "on the way"])
def test_a_backlog_of_updates_shows_progress_and_can_be_left_without_changing_the_run(
    tmp_path, linear, monkeypatch, capsys, steps
):
    """No episode ends before step 100, by which time 50 updates are owed. A call makes three."""
    settings = LINEAR | {"env": "tests.envs.stubs:Stub", "env_args.length": 50, "segment_steps": 50}
    settings |= {"window": "episode", "steps_per_update": 2, "warmup_steps": 0, "priorities.alpha": 0.5}
    settings |= {"steps": steps, "checkpoint_every": 0, "eval_every": 0}
    calls, update = [], NumPyUpdater.update

    def counted(self, batch, rates, progress):
        calls.append(len(rates))
        if len(calls) == 4:
            signal.raise_signal(signal.SIGTERM)
        return update(self, batch, rates, progress)

    monkeypatch.setattr(replay, "_CALL_BYTES", 40_000)
    expected = outcome(train(tmp_path / "whole", settings))
    monkeypatch.setattr(learning, "_SECONDS_AT_ONCE", 0)
    monkeypatch.setattr(loop, "ProgressView", partial(loop.ProgressView, seconds_between_lines=0))
    monkeypatch.setattr(NumPyUpdater, "update", counted)
    with pytest.raises(SystemExit, match="143"):
        marl.train(out=tmp_path / "cut", **settings)
    state = archive.read_state(checkpoints(tmp_path / "cut")[0])["runner"]
    assert len(calls) == 4 and (state["step"], state["learning"]["updates"]) == (100, sum(calls))
    assert f"{50 - sum(calls)} updates to catch up on" in capsys.readouterr().err and sum(calls) < 25
    assert outcome(resume(tmp_path / "cut")) == expected
