"""Files of every format version that was ever released still open."""

import json
import shutil

import numpy as np
import pytest

import marl
from marl.evaluation.scoring import evaluate
from marl.evaluation.trained import load_trained
from tests.runs import ROOT, SMALL, resume, rows, train

VERSIONS = sorted((ROOT / "tests/fixtures").glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def old(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "old")


@pytest.mark.parametrize("policy", ["run", "savedmodel", "policy.onnx"])
def test_a_policy_scores_as_it_did(old, policy):
    expected = json.loads((old / "returns.json").read_text())
    assert list(evaluate(old / policy, 2).returns) == expected == [16, 16]  # the best of the two-step game


@pytest.mark.parametrize("name", ["savedmodel", "policy.onnx"])
def test_an_export_of_format_2_plays_its_best_in_a_team_of_another_size(name):
    settings = {"env": "tests.envs.stubs:Largest", "env_args": {"n": 4, "k": 5}}
    assert evaluate(ROOT / "tests/fixtures/exports/v2" / name, 2, settings=settings).return_mean == 8


def test_a_run_resumes_and_is_extended(old, caplog):
    before = rows(old / "run")
    after = rows(resume(old / "run", steps=3100))
    assert after[: len(before)] == before and after[-1]["step"] == 3100
    assert after[-1]["updates"] == before[-1]["updates"] + 20 and "afresh" not in caplog.text


def test_other_algorithms_policies_score_as_they_did(old):
    for name, expected in json.loads((old / "others/returns.json").read_text()).items():
        assert list(evaluate(old / "others" / name, 4).returns) == expected, name


def test_muzeros_exports_hold_its_runs_model(old):
    names = ("muzero", "muzero-savedmodel", "muzero.onnx")
    run, *exports = (load_trained(old / "others" / name) for name in names)
    first = "initial_inference"
    seen = {key: np.ones((2, *shape), kind) for key, (shape, kind) in run.model.layouts[first].items()}
    for export in exports:
        for key, expected in run.model.call(first, seen).items():
            np.testing.assert_allclose(export.model.call(first, seen)[key], expected, atol=1e-3)
    assert evaluate(old / "others/muzero.onnx", 2).length_mean == 2


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "unreal", "muzero", "rec_dqn"])
def test_other_algorithms_runs_resume(old, algo, caplog):
    before = rows(old / "others" / algo)
    after = rows(resume(old / "others" / algo, steps=100))
    assert after[: len(before)] == before and after[-1]["updates"] > before[-1]["updates"]
    assert "afresh" not in caplog.text


def test_a_dataset_trains_from_old_weights(old, tmp_path):
    network = {"hidden_size": 4, "mixer_args": {"embed": 2, "hypernet": 2}, "last_action": True}
    sources = {"dataset": old / "episodes.h5", "init_from": old / "weights.npz", "env": "games/two_step"}
    run = train(tmp_path / "new", SMALL, steps=50, lr=1e-5, **network, **sources)
    assert rows(run)[-1]["updates"] == 10 and rows(run)[-1]["eval_return_mean"] == 16


def test_a_runs_replay_is_a_dataset(old, tmp_path, linear):
    run = train(tmp_path / "new", SMALL, algo="linear", steps=50, held_out=0, dataset=marl.Run(old / "run"))
    assert json.loads((run.path / "replay/manifest.json").read_text())["shards"][0]["rows"] == 100
