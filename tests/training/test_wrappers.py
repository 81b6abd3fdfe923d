"""The keys `wrappers`, `wrapper_args` and `eval_wrappers`, with the example's faults."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import marl
import marl_envs
from marl.config.objects import passed
from marl.evaluation.collection import collect
from marl.evaluation.scoring import evaluate
from marl.reports.arrangement import arrange
from marl.reports.sources import read_sources
from marl.runners.ray.bundle import CodeBundle
from marl.store.folder import RunFolder
from marl_envs.loading.names import load_object
from tests.envs.test_wrapper import Bonus, Timed
from tests.runs import LINEAR, ROOT, at_steps, outcome, resume, rows, train
from tests.sweeps.conftest import inline  # noqa: F401

pytestmark = pytest.mark.usefixtures("linear")

SPREAD = LINEAR | {"env": "fast/simple_spread", "steps": 200, "lr": 1e-5, "eval_every": 0}
FAULTS = SPREAD | {"wrappers": ["faults.py:Noisy", "faults.py:Dropped"], "wrapper_args.Noisy.std": 0.3}


@pytest.fixture(autouse=True)
def faults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(ROOT / "examples/faults.py", "."))


def scores(run, key="eval_return_mean"):
    return [row[key] for row in rows(run) if key in row]


def test_the_example_resumes_exactly_from_its_own_copy_and_exports(faults, caplog):
    with at_steps({130: lambda _: shutil.copytree("run", "killed")}):
        run = train("run", FAULTS)
    assert scores(run) != scores(train("plain", SPREAD))
    before = run.evaluate(4)
    faults.write_text("raise RuntimeError")
    assert outcome(resume("killed")) == outcome(run)
    assert run.evaluate(4) == before
    assert evaluate(run.path, 4, settings={"wrapper_args.Noisy.std": 2}) != before

    clean = evaluate(run.path, 4, settings={"wrappers": []})
    assert clean != before
    exported = run.export("policy.onnx")
    assert "does not hold the wrappers Noisy, Dropped" in caplog.text
    assert evaluate(exported, 4, settings={"env": "fast/simple_spread"}) == clean


def test_the_example_drops_one_agent_in_its_share_of_episodes():
    everyone = np.arange(2000)
    env = load_object("faults.py:Dropped")(marl_envs.make("fast/simple_spread", 2000), share=0.3)
    env.reset(everyone, everyone)
    for _ in range(25):
        seen = env.step(everyone, {"actions": np.ones((2000, 3, 1), np.int32)}).observation
    assert (~seen["alive"]).sum(axis=1).max() == 1
    assert np.allclose((~seen["alive"]).mean(axis=0), 0.1, atol=0.02)


@pytest.mark.slow
def test_workers_change_no_result():
    settings = FAULTS | {"steps": 60}
    assert rows(train("a", settings, workers=1)) == rows(train("b", settings))


def test_training_sees_a_shaped_reward_and_the_score_stays_the_envs_own():
    plain = train("plain", SPREAD, lr=0.0)
    shaped = train("shaped", SPREAD, lr=0.0, wrappers=[Bonus])
    assert np.allclose(scores(shaped, "return_mean"), np.add(scores(plain, "return_mean"), 25 * 300))
    assert scores(shaped) == scores(plain)
    assert list(passed(RunFolder("shaped").config().model_dump().values()).values()) == [Bonus]


def test_a_shaped_reward_is_refused_beside_stored_episodes():
    collect("random", "a.h5", 2, settings={"env": "fast/simple_spread"})
    with pytest.raises(marl.InputError, match="would not reach those of the stored episodes"):
        train("run", SPREAD, replay_from="a.h5", wrappers=[Bonus])


def test_evaluation_can_have_other_wrappers():
    run = train("run", FAULTS, lr=0.0, eval_wrappers=[])
    plain = train("plain", SPREAD, lr=0.0)
    assert scores(run) == scores(plain) and run.evaluate(2) == plain.evaluate(2)
    assert scores(run, "return_mean") != scores(plain, "return_mean")


def test_a_class_from_a_script_is_passed_again_to_resume():
    class Local(Timed):
        pass

    run = train("run", SPREAD, wrappers=Local, steps=60)
    assert rows(resume(run, steps=80, wrappers=[Local]))[-1]["step"] == 80
    with pytest.raises(marl.InputError, match="keeps its settings"):
        resume(run, steps=100, wrappers=[Local, Bonus])


def test_in_a_report_they_belong_to_the_method(inline):  # noqa: F811
    grid = {"wrapper_args.Noisy.std": [0.1, 0.2]}
    base = SPREAD | {"steps": 60, "wrappers": "faults.py:Noisy"}
    Path("s.yaml").write_text(json.dumps({"base": base, "grid": grid, "seeds": [0]}))
    marl.sweep("s.yaml", out="runs/sweep")
    train("runs/plain", SPREAD, steps=60)
    (task,) = arrange(read_sources([Path("runs")])).tasks
    assert task.label == "fast/simple_spread"
    assert sorted(group.settings.get("wrapper_args.Noisy.std", 0) for group in task.groups) == [0, 0.1, 0.2]
    assert [group.settings.get("wrappers") for group in task.groups].count("Noisy") == 2
    assert sorted(group.label for group in task.groups)[0] == "linear Noisy.std=0.1, wrappers=Noisy"


def test_their_files_travel_to_a_cluster(faults):
    settings = {"wrappers": [f"{faults.resolve()}:Noisy"]}
    assert str(faults.resolve()) in CodeBundle.pack(settings, []).files


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wrappers": ["faults.py"]}, "file.py:Class"),
        ({"wrappers": [{"faults.py:Noisy": {"std": 1}}]}, "arguments go in wrapper_args"),
        ({"wrappers": ["fault.py:Noisy"]}, "Did you mean .*faults.py"),
        ({"wrappers": ["faults.py:Noise"]}, "Did you mean 'Noisy'"),
        ({"wrappers": ["faults.py:Noisy"], "wrapper_args.std": 1}, "wrapper_args.CLASS.NAME.*Noisy"),
        ({"wrappers": ["faults.py:Noisy"], "wrapper_args.Noisy.std": "a"}, "The wrapper Noisy raised"),
        ({"eval_wrappers": ["faults.py:Noisy"], "wrapper_args.Noisy.std": "a"}, "The wrapper Noisy raised"),
        ({"wrappers": [Timed], "eval_wrappers": []}, "eval_wrappers, does not fit"),
    ],
)
def test_a_mistake_is_refused_before_the_run_is_made(settings, message):
    with pytest.raises(marl.InputError, match=message):
        train("run", SPREAD, **settings)
    assert not Path("run").exists()
