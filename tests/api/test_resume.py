"""A run that was killed, stopped or harmed ends as the unbroken one does, or says why it cannot."""

import errno
import json
import shutil
import signal

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import marl
from marl import InputError, RunError
from marl.store import archive
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from tests.runs import (
    LINEAR,
    ROOT,
    STATEFUL,
    at_steps,
    checkpoints,
    contents,
    flip,
    outcome,
    python,
    resume,
    rows,
    status,
    train,
)
from tests.training.parts import Uneven


def own_shard(run):
    """A shard that only the newest checkpoint needs."""
    newest, older = (archive.read_state(path, only="files") for path in checkpoints(run)[:2])
    return run / "replay" / min(set(newest) - set(older))


def test_after_a_kill_nothing_is_doubled_and_nothing_comes_from_the_future(unbroken, killed):
    assert (
        rows(killed)[-1]["step"] > 300
        and json.loads((killed / "replay/manifest.json").read_text())["first_row"]
    )
    with (killed / "metrics.jsonl").open("a") as file:
        file.write('{"step": 37')
    (killed / ".clone-a.partial").mkdir()
    for name in ("checkpoints/step-000000000350.npz.partial", "replay/rows-1-2.h5.partial"):
        (killed / name).write_bytes(b"half")
    assert outcome(resume(killed)) == unbroken.outcome
    assert status(killed) == "finished" and not list(killed.rglob("*.partial"))
    assert {path.name for path in killed.glob("replay/*.h5")} == Checkpoints(
        killed / "checkpoints"
    ).needed_files(3)

    events = EventAccumulator(str(killed / "tensorboard")).Reload()
    for key, tag in (("loss", "train/loss"), ("eval_return_mean", "eval/return_mean")):
        logged = [(row["step"], np.float32(row[key])) for row in rows(killed) if key in row]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == logged
    assert "inputs/obs" in events.Tags()["tensors"]


def test_a_real_learner_resumes_with_everything_that_has_state(tmp_path):
    with at_steps({170: lambda _: shutil.copytree(tmp_path / "run", tmp_path / "killed")}):
        run = train(tmp_path / "run", **STATEFUL, steps=200)
    assert outcome(resume(tmp_path / "killed")) == outcome(run)


def test_a_run_killed_before_its_first_checkpoint_starts_again(unbroken, tmp_path):
    early = shutil.copytree(unbroken.root / "50", tmp_path / "early")
    assert rows(early) and not checkpoints(early)
    assert outcome(resume(early)) == unbroken.outcome


def test_signals_checkpoint_and_change_nothing_however_often_the_run_is_saved(unbroken, tmp_path):
    run, handler = tmp_path / "run", signal.getsignal(signal.SIGINT)
    with at_steps({110: lambda _: signal.raise_signal(signal.SIGINT)}), pytest.raises(KeyboardInterrupt):
        train(run, LINEAR, **STATEFUL, checkpoint_every=0, checkpoint_seconds=1e-9, keep_checkpoints=2)
    assert status(run) == "interrupted" and signal.getsignal(signal.SIGINT) is handler
    assert [path.name for path in checkpoints(run)] == ["step-000000000120.npz", "step-000000000110.npz"]
    assert rows(run)[-1]["step"] == 120 and "eval_return_mean" not in rows(run)[-1]  # it stopped inside one
    with (
        at_steps({250: lambda _: signal.raise_signal(signal.SIGTERM)}),
        pytest.raises(SystemExit, match="143"),
    ):
        resume(run)
    assert outcome(resume(run)) == unbroken.outcome


def test_damaged_checkpoints_and_shards_give_way_to_the_last_whole_checkpoint(unbroken, killed, caplog):
    shard = own_shard(killed)
    flip(shard, 0.9)
    second = checkpoints(killed)[1]
    second.write_bytes(second.read_bytes()[:-200])
    assert outcome(resume(killed)) == unbroken.outcome
    assert shard.name in caplog.text and second.name in caplog.text
    assert "to step-000000000100.npz" in caplog.text


def test_with_no_whole_checkpoint_the_damaged_file_is_named_and_nothing_is_touched(killed):
    for shard in killed.glob("replay/*.h5"):
        shard.write_bytes(shard.read_bytes()[:-1])
    before = contents(killed)
    with pytest.raises(RunError, match=r"rows-\d+-\d+\.h5 is damaged.*init_from"):
        resume(killed)
    assert contents(killed) == before


def test_a_flipped_byte_anywhere_in_a_checkpoint_is_noticed_or_harmless(killed, tmp_path):
    path, copy = checkpoints(killed)[0], tmp_path / "copy.npz"
    expected, noticed = repr(archive.read_state(path)), 0
    for share in np.linspace(0, 0.999, 12):
        shutil.copy(path, copy)
        flip(copy, share)
        try:
            assert repr(archive.read_state(copy)) == expected
        except RunError as error:
            noticed += "copy.npz is damaged" in str(error)
    assert noticed > 5


def test_a_full_disk_loses_nothing(unbroken, killed, monkeypatch):
    write = np.lib.format.write_array

    def short_of_space(file, array, **options):
        if array.dtype == np.uint8:  # the last entry of a checkpoint
            raise OSError(errno.ENOSPC, "")
        write(file, array, **options)

    before = checkpoints(killed)
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"400\.npz: No space left.*resume"):
        patch.setattr(np.lib.format, "write_array", short_of_space)
        resume(killed)
    assert status(killed) == "failed" and checkpoints(killed) == before
    assert not list(killed.rglob("*.partial"))
    assert outcome(resume(killed)) == unbroken.outcome


@pytest.mark.parametrize(("step", "message"), [(340, "loss or its gradient"), (400, "no longer finite")])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(killed, step, message):
    def poison(learning):
        (variable,) = learning.weights.values()
        variable.assign(variable * np.nan)

    with at_steps({step: poison}), pytest.raises(RunError, match=message):
        resume(killed)
    weights, path = Checkpoints(killed / "checkpoints").weights()
    assert status(killed) == "failed" and path.name == "step-000000000300.npz"
    assert all(np.isfinite(array).all() for array in weights.values())


def test_a_live_run_refuses_a_second_trainer_and_can_be_evaluated(unbroken, killed):
    def meddle(learning):
        with pytest.raises(InputError, match="Another process is training"):
            resume(killed)
        with pytest.raises(InputError, match="already holds a run"):
            train(killed)
        assert marl.Run(killed).evaluate(3).episodes == 3

    with at_steps({320: meddle}):
        assert outcome(resume(killed)) == unbroken.outcome


def test_a_finished_run_is_extended_only_on_request(unbroken, finished, caplog):
    before = contents(finished)
    resume(finished)
    for steps in (300, 400.5):
        with pytest.raises(InputError, match="new total"):
            resume(finished, steps=steps)
    with pytest.raises(InputError, match="lr cannot be given"):
        resume(finished, steps=600, lr=0.1)
    assert contents(finished) == before and "has finished" in caplog.text

    after = rows(resume(finished, steps=6e2, env=Uneven))
    assert after[: len(unbroken.outcome[0])] == unbroken.outcome[0]
    assert after[-1]["step"] == 600 and "eval_return_mean" in after[-1]
    assert next(row["lr"] for row in after if row["step"] == 450) == pytest.approx(after[1]["lr"] / 0.925 / 4)
    assert "stretched" in caplog.text and "steps: 600\n" in (finished / "config.yaml").read_text()


def test_a_run_whose_checkpoints_are_gone_is_not_started_over(finished):
    shutil.rmtree(finished / "checkpoints")
    with pytest.raises(InputError, match="are gone"):
        resume(finished, steps=800)
    RunFolder(finished).set_status("interrupted")
    before = contents(finished)
    with pytest.raises(InputError, match="are gone"):
        resume(finished)
    assert contents(finished) == before


def test_a_run_cannot_be_resumed_on_another_env(killed):
    with pytest.raises(InputError, match="env cannot be given"):
        resume(killed, env="tests.training.parts:Unseeded")


def test_an_env_that_does_not_repeat_goes_on_with_fresh_episodes_and_says_so(killed, caplog):
    config = killed / "config.yaml"
    config.write_text(config.read_text().replace("Uneven", "Unseeded"))
    assert rows(resume(killed))[-1]["step"] == 400
    assert "2 of 2 episodes in flight start afresh" in caplog.text


def test_lost_metrics_do_not_cost_the_run(unbroken, killed, caplog):
    metrics = killed / "metrics.jsonl"
    metrics.write_bytes(metrics.read_bytes()[:1000])
    kept = rows(killed)
    found, variables = outcome(resume(killed))
    assert found == kept + [row for row in unbroken.outcome[0] if row["step"] > 300]
    assert variables == unbroken.outcome[1] and "rows are missing" in caplog.text


def test_an_env_that_has_changed_is_refused(killed):
    config = killed / "config.yaml"
    config.write_text(config.read_text().replace("tests.training.parts:Uneven", "tests.envs.stubs:Trio"))
    with pytest.raises(InputError, match="agent count is 3"):
        resume(killed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [["qmix_spread", "--set=kernels=xla"], ["qmix_spread", "--set=kernels=fused"], ["pqn_spread"]],
    ids=str,
)
def test_the_fastest_forms_resume_exactly_in_a_fresh_process(tmp_path, words):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    flags = [f"--set={word}" for word in ("steps=40000", "checkpoint_every=20000", "eval_episodes=2")]
    assert python("-m", "marl", "train", *words, *flags, "--out", whole).returncode == 0
    shutil.copytree(whole, cut)
    checkpoints(cut)[0].unlink()
    record = json.loads((cut / "run.json").read_text())
    (cut / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert "from step 20,000" in python("-m", "marl", "resume", cut).stderr
    assert outcome(cut) == outcome(whole)


@pytest.mark.parametrize("junk", [b"\0" * 40, b"\xff"], ids=["zeros", "a bad byte"])
def test_damage_inside_the_metrics_is_named_before_training_and_costs_that_row(
    unbroken, killed, caplog, junk
):
    metrics = killed / "metrics.jsonl"
    data = metrics.read_bytes()
    at = data.index(b"\n") + 10
    metrics.write_bytes(damaged := data[:at] + junk + data[at + len(junk) :])
    with pytest.raises(RunError, match=r"metrics\.jsonl is damaged: line 2"):
        marl.Run(killed).metrics()
    said = []
    found, variables = outcome(resume(killed, callbacks=[lambda row: said.append(caplog.text)]))
    assert "metrics.jsonl is damaged at line 2" in said[0]
    assert (found, variables) == (unbroken.outcome[0][:1] + unbroken.outcome[0][2:], unbroken.outcome[1])
    assert (killed / "metrics.jsonl.damaged").read_bytes() == damaged


def test_zeros_after_the_checkpoint_as_a_power_cut_leaves_them_are_harmless(unbroken, killed, caplog):
    with (killed / "metrics.jsonl").open("ab") as file:
        file.write(b"\0" * 99 + b"\n")
    assert outcome(resume(killed)) == unbroken.outcome and "metrics.jsonl" not in caplog.text


@pytest.mark.parametrize(
    "source", [None, "run", "others/mappo", "others/unreal", "others/muzero", "others/rec_dqn"]
)
def test_a_config_that_is_cut_short_is_named(killed, tmp_path, source):
    run = shutil.copytree(ROOT / "tests/fixtures/v1" / source, tmp_path / "old") if source else killed
    lines = (run / "config.yaml").read_text().splitlines(keepends=True)
    last = max(i for i, line in enumerate(lines) if not line.startswith(" "))
    for kept in (0, 2, 20, len(lines) // 2, last):
        (run / "config.yaml").write_text("".join(lines[:kept]))
        with pytest.raises(InputError, match=r"config\.yaml is damaged: it is cut short"):
            resume(run, steps=9000)
