"""Tiny runs, and ways to compare and harm them."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import marl
from marl.store import archive
from marl.store.checkpoints import Checkpoints

ROOT = Path(__file__).parents[1]
UNEVEN = "tests.training.parts:Uneven"
SMALL = {"algo": "qmix", "steps": 400, "hidden_size": 8, "batch_size": 4, "batch_splits": 1}
TINY = SMALL | {"env": UNEVEN, "num_envs": 2, "rollout_steps": 5, "workers": 0, "checkpoint_every": 100}
LINEAR = TINY | {"algo": "linear"}  # with the fixture `linear`
# Everything that has state of its own.
STATEFUL = {
    "buffer_episodes": 12,
    "window": 3,
    "priorities.alpha": 0.6,
    "obs.standardise": True,
    "last_action": True,
    "target.every": 7,
    "exploration.parameter_noise.start": 0.01,
    "log_every": 30,
    "histograms": True,
}


def train(out, base=TINY, **settings):
    return marl.train(out=out, progress=False, **base | settings)


def resume(run, **settings):
    return marl.resume(run, progress=False, **settings)


def status(run):
    return json.loads((Path(run) / "run.json").read_text())["status"]


def checkpoints(run):
    return Checkpoints(Path(run) / "checkpoints").newest_first()


def rows(run):
    """The metrics that do not depend on the clock."""
    return [{k: v for k, v in row.items() if "second" not in k} for row in marl.Run(run).metrics()]


def outcome(run):
    """All that a run's seed should determine."""
    variables = archive.read_state(checkpoints(run)[0])["runner"]["learning"]["variables"]
    best = Path(run) / "checkpoints/best.npz"
    arrays = variables | (archive.read_weights(best) if best.exists() else {})
    return rows(run), {name: np.asarray(array).tobytes() for name, array in arrays.items()}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flip(path, share=0.5):
    data = bytearray(path.read_bytes())
    data[int(len(data) * share)] ^= 0x10
    path.write_bytes(data)


@contextmanager
def at_steps(events):
    """Call `events[step](learning)` once, in the middle of the round that deals with that step."""
    from marl.runners.learning import Learning  # TensorFlow must not load while pytest reads conftest.py

    due, events = Learning.due, dict(events)

    def hooked(self, step, *more, **named):
        events.pop(step, lambda learning: None)(self)
        return due(self, step, *more, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learning, "due", hooked)
        yield
    assert not events


def fresh_environment():
    """Without the variables that starting TensorFlow in this process has set."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("TF", "KERAS"))} | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "envs")])
    }


def python(*arguments, cwd=ROOT):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=fresh_environment(), capture_output=True, text=True)
