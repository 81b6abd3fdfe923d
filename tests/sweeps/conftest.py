from pathlib import Path

import pytest

from marl.algorithms import ALGORITHMS
from marl.errors import EnvError, InputError
from marl.sweeps import api, job


@pytest.fixture(autouse=True)
def cheap_iql(monkeypatch, linear):
    """In this process `iql` is the stand-in of tests/linear.py. A worker has the real one."""
    from marl.runners import system
    from tests.linear import NumPyUpdater

    real = system.build_updater

    def build_updater(config, team):
        return (
            NumPyUpdater(system.build_learner(config, team)) if config.algo == "iql" else real(config, team)
        )

    monkeypatch.setitem(ALGORITHMS, "iql", ALGORITHMS["linear"])
    monkeypatch.setattr(system, "build_updater", build_updater)


@pytest.fixture
def inline(monkeypatch):
    """Jobs run in this process, where TensorFlow is loaded. Gives the folders that were trained."""
    trained = []

    class Inline:
        def __init__(self, function, arguments, log, runtime):
            self.error = None
            if function == "train":
                trained.append(Path(arguments["out"]))
            try:
                getattr(job, function)(**arguments)
            except (InputError, EnvError) as error:
                self.error = str(error)

        def has_ended(self):
            return True

        def failure(self):
            return self.error

        def close(self):
            pass

    monkeypatch.setattr(api.Workers, "start", Inline)
    return trained
