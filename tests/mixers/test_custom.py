"""A user's mixer, from the command line, from YAML and from Python."""

import shutil

import numpy as np
import pytest
import yaml

import marl
from tests.mixers import zoo as classes
from tests.mixers.support import EXAMPLE, SHORT, command, saved_variables, train, zoo


def test_the_example_trains_from_the_command_line_and_finds_the_sure_seven_or_better(tmp_path):
    settings = SHORT | {"steps": 1000, "team_reward": "mean", "mixer": EXAMPLE, "mixer_args.width": 5}
    flags = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    assert command("train", *flags, "--out", tmp_path / "run") == 0
    assert saved_variables(tmp_path / "run")["eval/mixer/features/kernel"].shape == (3, 5)
    assert marl.Run(tmp_path / "run").metrics()[-1]["eval_return_mean"] >= 7


@pytest.fixture(scope="module")
def yaml_run(tmp_path_factory):
    """A run from a YAML file, whose mixer has a layer and a bare variable; and that mixer's file."""
    home = tmp_path_factory.mktemp("custom")
    file = shutil.copy(classes.__file__, home / "mine.py")
    settings = {"mixer": f"{file}:LayerAndVariable", "mixer_args": {"start": 2}, "target": {"tau": 1.0}}
    (home / "mine.yaml").write_text(yaml.safe_dump(SHORT | settings))
    return marl.train(home / "mine.yaml", out=home / "run", progress=False), file


def test_every_weight_trains_and_reaches_the_target_copy(yaml_run):
    saved = saved_variables(yaml_run[0])
    names = {name.removeprefix("eval/mixer/") for name in saved if name.startswith("eval/mixer/")}
    assert names == {"gate/kernel", "gate/bias", "offset"}
    assert 0 < abs(saved["eval/mixer/offset"] - 2) < 0.5
    for name in names:
        assert saved[f"optimizer/square/mixer/{name}"].all()
        np.testing.assert_array_equal(saved[f"target/mixer/{name}"], saved[f"eval/mixer/{name}"])


def test_every_weight_survives_a_resume(yaml_run, tmp_path):
    run = shutil.copytree(yaml_run[0].path, tmp_path / "run")
    config = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text(yaml.safe_dump(config | {"lr": 0.0}))
    before = saved_variables(run)
    marl.resume(run, steps=240, progress=False)
    after = saved_variables(run)
    assert after["optimizer/iterations"] > before["optimizer/iterations"]
    for name in ("gate/kernel", "gate/bias", "offset"):
        np.testing.assert_array_equal(after[f"eval/mixer/{name}"], before[f"eval/mixer/{name}"])


def test_without_its_file_a_run_acts_and_resumes_from_its_own_copy(yaml_run, tmp_path):
    run, file = yaml_run
    expected = run.evaluate(4).returns
    hidden = file.rename(tmp_path / "away.py")
    try:
        assert run.evaluate(4).returns == expected
        observations = dict.fromkeys(("agent_0", "agent_1"), np.array([1, 0, 0], np.float32))
        assert marl.load_policy(run.path).act(observations).keys() == observations.keys()
        copied = shutil.copytree(run.path, tmp_path / "run")
        assert command("resume", copied, "--steps", 220) == 0
        assert command("eval", copied, "--episodes", 1, "--credit", tmp_path / "credit.png") == 0
    finally:
        hidden.rename(file)


@pytest.mark.parametrize("settings", [{"batch_splits": 2}, {"algo": "pqn"}], ids=["qmix_in_parts", "pqn"])
def test_an_added_loss_counts_once_and_the_targets_is_dropped(settings, tmp_path):
    run = train(tmp_path / "run", mixer=classes.Penalised, lr=1e-4, **settings)
    added = [row["added_loss"] for row in run.metrics() if "added_loss" in row]
    assert added[0] == pytest.approx(9, abs=0.02)  # (0 − 3)², and not twice that
    assert added[-1] < added[0] and saved_variables(run)["eval/mixer/level"] > 0


def test_an_uncompilable_mixer_warns_and_learns_what_its_compiled_equal_does(tmp_path, caplog):
    settings = {"steps": 60, "warmup_steps": 20, "steps_per_update": 10}
    eager = saved_variables(train(tmp_path / "eager", mixer=zoo("Uncompilable"), **settings))
    assert "Uncompilable cannot be compiled" in caplog.text
    compiled = saved_variables(train(tmp_path / "compiled", mixer="vdn", **settings))
    assert eager["optimizer/iterations"] == 4
    for name in compiled:
        np.testing.assert_allclose(eager[name], compiled[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("name", "kernels", "words"),
    [("NotForXLA", "xla", "XLA cannot compile"), ("OwnRandomStream", "auto", "may not repeat or resume")],
)
def test_a_mixer_that_loses_a_promise_trains_with_a_warning(name, kernels, words, tmp_path, caplog):
    settings = {"steps": 60, "warmup_steps": 20, "steps_per_update": 10, "kernels": kernels}
    assert saved_variables(train(tmp_path, mixer=zoo(name), **settings))["optimizer/iterations"] == 4
    assert words in caplog.text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("TrailingAxis", "no axis after it"),
        ("NoSpec", r"super\(\).__init__\(spec\)"),
        ("NoReturn", "Return one tensor"),
        ("UnusedWeight", "No gradient reaches the weight mixer/offset"),
        ("GlobalVariable", "no attribute of it"),
    ],
)
def test_a_mixer_that_would_train_wrongly_is_refused_before_anything_is_written(name, words, tmp_path):
    with pytest.raises(marl.InputError, match=words):
        train(tmp_path / "run", mixer=zoo(name))
    assert not (tmp_path / "run").exists()
