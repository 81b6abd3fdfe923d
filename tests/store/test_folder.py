"""What a run folder holds, what is refused at the start, and warm starts."""

import errno
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import marl
from marl import InputError
from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl.evaluation.scoring import episode_seeds, opened, play
from marl.store import archive
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl.training import planning
from marl.training.warm_start import initial_weights
from tests.runs import LINEAR, STATEFUL, TINY, checkpoints, contents, flip, outcome, rows, train

IDLE = {"steps": 30, "warmup_steps": 100}


def weights(run, which="last"):
    return Checkpoints(Path(run) / "checkpoints").weights(which)[0]


def test_a_finished_folder(unbroken):
    run = unbroken.run.path
    names = "config.yaml run.json metrics.jsonl checkpoints code replay tensorboard curve.png .lock"
    assert {path.name for path in run.iterdir()} == set(names.split())
    record = json.loads((run / "run.json").read_text())
    assert record["format_version"] == 2 and record["status"] == "finished"
    assert record["state_source"] == "observations" and "tensorflow" in record["versions"]
    metrics = unbroken.run.metrics()
    assert all({"step", "updates", "seconds"} <= row.keys() for row in metrics)
    assert [row["step"] for row in metrics if "lr" in row] == [*range(30, 400, 30), 400]
    assert metrics[-1]["step"] == 400 and "eval_return_mean" in metrics[-1]
    assert len(checkpoints(run)) == 3 and Image.open(run / "curve.png").width > 500


def test_the_last_and_best_checkpoints_score_as_they_did_in_training(unbroken):
    scores = [row for row in unbroken.run.metrics() if "eval_return_mean" in row]
    episodes, means = scores[0]["eval_episodes"], [row["eval_return_mean"] for row in scores]
    assert unbroken.run.evaluate(episodes, checkpoint="last").return_mean == means[-1]
    with opened(unbroken.run.path, episodes, 0, "best") as (env, agent):
        assert play(env, agent, episode_seeds(0, episodes)).return_mean == max(means) > min(means)


def test_the_best_checkpoint_is_scored_on_other_episodes_than_chose_it(unbroken):
    used = RunFolder(unbroken.run.path).config().eval_episodes
    with opened(unbroken.run.path, used + 9, 0, "best") as (env, agent):
        returns = play(env, agent, episode_seeds(0, used + 9)).returns
    assert unbroken.run.evaluate(9, checkpoint="best").returns == returns[used:] != returns[:9]


def test_its_config_repeats_a_run_whatever_the_evaluations_and_another_seed_differs(unbroken, tmp_path):
    config = unbroken.run.path / "config.yaml"
    again = marl.train(config, out=tmp_path / "again", progress=False, eval_every=0, checkpoint_every=0)
    assert [row for row in rows(again) if "lr" in row] == [row for row in unbroken.outcome[0] if "lr" in row]
    assert all(np.array_equal(array, weights(unbroken.run)[name]) for name, array in weights(again).items())
    other = marl.train(config, out=tmp_path / "other", progress=False, seed=1)
    assert outcome(other)[0] != unbroken.outcome[0]


def test_eval_passes_over_a_damaged_checkpoint(finished, caplog):
    newest, older = checkpoints(finished)[:2]
    newest.write_bytes(newest.read_bytes()[:1000])
    assert Checkpoints(finished / "checkpoints").weights()[1] == older
    assert f"{newest.name} is damaged" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "mpe/simple_sprad"}, "simple_spread"),
        ({"env": "tests.envs.stubs:BoxActions"}, "cannot serve"),
        (
            {"steps": 10**13, "buffer_episodes": 10**12, "max_episode_steps": 9},
            r"[\d,.]+ GB.*buffer_episodes",
        ),
        ({"batch_size": 10**11}, "GB of memory.*batch_size"),
        ({"init_from": "nowhere"}, "neither a run folder nor a file"),
        ({"init_from": __file__}, "init_from: .* is damaged"),
        ({"mixer_args.widht": 3}, "no such argument"),  # found only once TensorFlow has loaded
    ],
)
def test_refused_input_leaves_no_folder(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for out in (None, "a/b/c", "empty"):
        with pytest.raises(InputError, match=message):
            train(out, **settings)
        assert list(tmp_path.rglob("*")) == [tmp_path / "empty"]


def test_nothing_is_ever_overwritten(finished, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.yaml").write_text("algo: qmix")
    before = contents(tmp_path)
    cases = {"finished": "already holds a run", "mine": "not an empty", "mine/config.yaml": "not an empty"}
    for name, message in (cases | {"mine/config.yaml/run": "Cannot write"}).items():
        with pytest.raises(InputError, match=message):
            train(tmp_path / name)
    assert contents(tmp_path) == before


def test_runs_that_start_together_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = parse_config(Document({"algo": "vdn", "env": "mpe/simple_spread"}))
    with RunFolder.claimed(None, config) as one, RunFolder.claimed(None, config) as other:
        assert (one.path.name, other.path.name) == ("vdn-simple_spread-seed0", "vdn-simple_spread-seed0-2")
        with pytest.raises(InputError, match="Another process"), RunFolder.claimed(one.path, config):
            pass
        assert one.path.exists()


def test_the_lock_and_that_of_the_first_release_exclude_each_other(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    with (tmp_path / ".lock").open("a") as file:
        with RunFolder(tmp_path).locked(), pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(InputError, match="Another process"), RunFolder(tmp_path).locked():
            pass


def test_a_folder_whose_creation_was_cut_short_is_still_vacant(tmp_path):
    for name in (".lock", "config.yaml", "run.json.partial"):
        (tmp_path / name).touch()
    config = parse_config(Document(dict(TINY)))
    with RunFolder.claimed(tmp_path, config) as folder:
        config, spec = planning.plan(config)
        folder.create(config, spec)
    assert folder.config() == config


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format_version": 3}', "Upgrade"), ("{", "damaged"), ('{"format_version": 1}', "env_spec")],
)
def test_a_record_that_cannot_be_read_is_explained(finished, text, message):
    (finished / "run.json").write_text(text)
    with pytest.raises(InputError, match=message):
        marl.load_policy(finished)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A run of QMIX, with weights unlike any that a new one starts from."""
    return train(tmp_path_factory.mktemp("source"), **STATEFUL, **IDLE, seed=5)


def test_a_warm_start_takes_every_weight_and_then_needs_its_source_no_more(source, tmp_path):
    file = source.export(tmp_path / "weights.npz")
    assert initial_weights(str(source.path))[0].keys() == weights(source).keys()
    run = train(tmp_path / "warm", **STATEFUL, **IDLE, init_from=file)
    first = archive.read_state(checkpoints(run)[-1])["runner"]
    assert first["step"] == 0
    for name, array in weights(source).items():
        copies = [f"eval/{name}", f"target/{name}"] + [f"explore/{name[6:]}"] * name.startswith("agent/")
        assert all(np.array_equal(first["learning"]["variables"][copy], array) for copy in copies)

    expected = outcome(run)
    file.unlink()
    checkpoints(run)[0].unlink()
    RunFolder(run.path).set_status("running")
    assert outcome(marl.resume(run, progress=False)) == expected


@pytest.mark.parametrize(
    ("settings", "message"), [({"hidden_size": 9}, "has shape"), ({"algo": "vdn"}, "'mixer/.*' has no place")]
)
def test_a_warm_start_that_does_not_fit_fails_loudly(source, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "warm", **STATEFUL | settings, init_from=source.path)
    assert not (tmp_path / "warm").exists()


def test_weights_that_are_missing_or_not_finite_are_never_loaded(finished, tmp_path):
    arrays = weights(finished)
    name = next(name for name in arrays if name.startswith("agent/"))
    np.savez(tmp_path / "nan.npz", **arrays | {name: arrays[name] * np.nan})
    with pytest.raises(InputError, match="not all finite"):
        initial_weights(str(tmp_path / "nan.npz"))
    del arrays[name]
    archive.write_weights(finished / "checkpoints/best.npz", arrays)
    with pytest.raises(InputError, match=f"'{name}' is missing"):
        marl.load_policy(finished, checkpoint="best")
    flip(shutil.copy(finished / "checkpoints/best.npz", tmp_path / "flipped.npz"), 0.4)
    with pytest.raises(InputError, match="damaged"):
        initial_weights(str(tmp_path / "flipped.npz"))


def test_a_file_system_without_locks_is_a_warning(tmp_path, linear, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert rows(train(tmp_path, LINEAR, steps=20))[-1]["step"] == 20 and "has no locks" in caplog.text


@pytest.mark.parametrize(
    ("free", "settings", "message"),
    [
        (0, {}, "The disk at .* is full"),
        (2e6, {"checkpoint_every": 0, "buffer_episodes": 10**6}, r"\d+ MB more than is free.*Lower buffer_"),
        (
            2e6,
            {"checkpoint_every": 10**6, "buffer_episodes": 10},
            "kept checkpoints.*Lower keep_checkpoints or ch",
        ),
    ],
)
def test_a_disk_refusal_names_what_takes_the_room(tmp_path, linear, monkeypatch, free, settings, message):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", LINEAR, steps=10**7, max_episode_steps=9, **settings)
