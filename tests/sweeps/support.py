import json
import subprocess
import sys
import time
from pathlib import Path

from marl.config import yaml_file
from tests.runs import ROOT, fresh_environment, rows

PAID = "tests.sweeps.parts:Paid"
# Too short for an update, so nothing is traced.
IDLE = {"algo": "iql", "env": PAID, "steps": 40, "warmup_steps": 1000, "core": "none", "workers": 0}
IDLE |= {"rollout_steps": 10, "eval_every": 10, "checkpoint_every": 0, "hidden_size": 2}


def write(folder, **sections):
    path = Path(folder) / "sweep.yaml"
    path.write_text(yaml_file.dump(sections), encoding="utf-8")
    return path


def record(out):
    return json.loads((out / "sweep.json").read_text())


def results(out):
    return {cell["path"]: rows(out / cell["path"]) for cell in record(out)["cells"]}


def launch(sweep, out, *flags):
    command = [sys.executable, "-m", "marl", "sweep", str(sweep), "--out", str(out), *map(str, flags)]
    environment = fresh_environment() | {"PYTHONPATH": ":".join([str(ROOT), str(ROOT / "envs")])}
    return subprocess.Popen(command, cwd=ROOT, env=environment)


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
