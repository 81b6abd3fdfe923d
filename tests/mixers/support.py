"""Short runs, and the learner inside a run."""

import logging
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import marl
from marl import cli
from marl.networks import weights
from marl.runners.system import build_updater
from marl.store import archive
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder

EXAMPLE = f"{Path(__file__).parents[2] / 'examples' / 'my_mixer.py'}:WeightedSum"
SHORT = {
    "algo": "qmix",
    "env": "games/two_step",
    "steps": 200,
    "num_envs": 5,
    "rollout_steps": 4,
    "core": "none",
    "hidden_size": 8,
    "eval_every": 0,
    "checkpoint_every": 0,
}


def zoo(name):
    return f"{Path(__file__).with_name('zoo.py')}:{name}"


def train(out, **settings):
    return marl.train(out=out, progress=False, **SHORT | settings)


def command(*arguments):
    """Run `marl-run` in this process, and give its exit status."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["marl-run", *map(str, arguments)])
        for name in ("marl", "marl_envs"):  # the command installs handlers of its own
            logger = logging.getLogger(name)
            patch.setattr(logger, "handlers", logger.handlers)
            patch.setattr(logger, "propagate", logger.propagate)
        cli.main()
    return stop.value.code


def saved_variables(run):
    """Every variable in a run's last checkpoint, by name."""
    path = Checkpoints(RunFolder(run).checkpoints).newest_first()[0]
    return archive.read_state(path)["runner"]["learning"]["variables"]


def saved_learner(run, scratch):
    folder, saved = RunFolder(run), saved_variables(run)
    config = folder.config()
    updater = build_updater(config, folder.spec())
    weights.load(updater.state.variables, {name: saved[name] for name in updater.state.variables}, "the run")
    return updater.learner


def tensors(arrays):
    return {key: tf.constant(np.asarray(array)) for key, array in arrays.items()}
