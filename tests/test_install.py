"""The package as users get it."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.exports.test_serving import PROGRAM, exported  # noqa: F401

ROOT = Path(__file__).parents[1]


def call(*command, cwd):
    done = subprocess.run(
        [str(word) for word in command], cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_it_installs_from_a_wheel_and_from_git_and_trains_a_shipped_config(tmp_path):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", ROOT, cwd=tmp_path)
    venv.create(tmp_path / "venv", with_pip=True)
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/marl-run"
    for i, source in enumerate([*tmp_path.glob("wheels/*.whl"), f"git+{ROOT.as_uri()}"]):
        call(pip, "install", "--no-compile", source, cwd=tmp_path)
        call(
            command,
            "train",
            "qmix_spread",
            "--steps",
            "5000",
            "--set",
            "eval_episodes=2",
            "--out",
            f"run{i}",
            cwd=tmp_path,
        )
        record = (tmp_path / f"run{i}/run.json").read_text()
        assert json.loads(record)["status"] == "finished" and '"kernels": "native"' in record
        call(pip, "uninstall", "--yes", "marl-run", cwd=tmp_path)
        assert not command.exists()


@pytest.mark.slow
def test_the_documented_install_for_serving_plays_an_onnx_policy(exported, tmp_path):  # noqa: F811
    venv.create(tmp_path / "venv", with_pip=True)
    call(tmp_path / "venv/bin/pip", "install", "numpy", "onnxruntime", cwd=tmp_path)
    call(tmp_path / "venv/bin/pip", "install", "--no-deps", ROOT, cwd=tmp_path)
    assert (
        json.loads(call(tmp_path / "venv/bin/python", "-c", PROGRAM, exported[0], cwd=tmp_path))
        == exported[1]
    )
