"""The package as users get it."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.exports.test_serving import PROGRAM, exported  # noqa: F401
from tests.test_manual import examples

ROOT = Path(__file__).parents[1]


def call(*command, cwd, status=0):
    done = subprocess.run(
        [str(word) for word in command], cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.mark.slow
def test_it_installs_from_a_wheel_and_from_git_and_runs_both_paths_of_the_readme(tmp_path):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", ROOT, cwd=tmp_path)
    venv.create(tmp_path / "venv", with_pip=True)
    pip, python, command = (tmp_path / "venv/bin" / name for name in ("pip", "python", "marl-run"))
    (wheel,) = tmp_path.glob("wheels/*.whl")
    for i, source in enumerate([wheel.as_uri(), f"git+file://localhost{ROOT}"]):
        call(pip, "install", f"marl-run[onnx] @ {source}", cwd=tmp_path)
        folder = tmp_path / str(i)
        call(command, "copy", "examples", "--out", folder, cwd=tmp_path)
        for kind, example in examples(ROOT / "README.md"):
            if kind == "file":
                (folder / example[0]).write_text(example[1], encoding="utf-8")
            elif kind == "python":
                call(python, "-c", example, cwd=folder)
            elif example[0] == "train":
                call(command, *example, "--steps", "10000", cwd=folder)
            elif example[0] == "compare":  # two episodes leave it undecided
                call(command, *example, "--episodes", "2", cwd=folder, status=1)
            elif example[:2] != ["copy", "examples"]:
                call(command, *example, cwd=folder)
        record = (folder / "runs/hurried/run.json").read_text()
        assert json.loads(record)["status"] == "finished" and '"kernels": "native"' in record
        assert (folder / "paper/report.html").exists() and any(folder.glob("signoff/*.html"))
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
