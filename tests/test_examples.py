"""Each example of a part of one's own, from the command line."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import marl
from tests.cli.test_cli import cli  # noqa: F401
from tests.runs import ROOT, checkpoints, outcome
from tests.sweeps.conftest import inline  # noqa: F401
from tests.tasks import Copy

BASE = {"env": "tests.tasks:Copy", "steps": 1000, "lr": 0.005, "hidden_size": 16, "num_envs": 2}
BASE |= {"batch_splits": 1, "eval_every": 0, "checkpoint_every": 800}


@pytest.mark.parametrize(
    ("algo", "key", "name", "logged"),
    [
        ("qmix", "network", "my_network.py:Talk", "message_size"),
        ("mappo", "critic", "my_critic.py:Attentive", "largest_attention"),
        pytest.param("vdn", "learner", "curiosity.py:Curious", "predictor_loss", marks=pytest.mark.slow),
        pytest.param("vdn", "learner", "retrace.py:Retrace", "trace", marks=pytest.mark.slow),
        ("vdn", "learner", "quantiles.py:Quantiles", "return_spread"),
    ],
)
def test_it_trains_in_a_sweep_resumes_exactly_and_exports(algo, key, name, logged, cli, inline):  # noqa: F811
    file = Path(shutil.copy(ROOT / "examples" / name.partition(":")[0], "."))
    assert len(file.read_text(encoding="utf-8").splitlines()) <= 50
    Path("s.yaml").write_text(
        json.dumps({"base": BASE | {"algo": algo}, "grid": {key: [name]}, "seeds": [1]})
    )
    assert cli("sweep", "s.yaml", "--out", "sweep")[0] == 0
    (run,) = inline
    *_, trained, evaluated = marl.Run(run).metrics()
    assert evaluated["eval_return_mean"] == 6 and np.isfinite(trained[logged])

    copy = shutil.copytree(run, Path("copy"))
    checkpoints(copy)[0].unlink()
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert cli("resume", copy)[0] == 0
    assert outcome(copy) == outcome(run)

    assert cli("export", run, "--out", "policy.onnx")[0] == 0
    file.unlink()
    policy = marl.load_policy("policy.onnx")
    assert all(policy.act(seen) == best for seen, best in Copy.best_play(1))
