from pathlib import Path

import pytest

from marl.algorithms import RECIPES
from marl.errors import EnvError, InputError
from marl.sweeps import api, job


@pytest.fixture(autouse=True)
def cheap_iql(monkeypatch):
    """In this process `iql` is the stand-in of tests/linear.py. A job's own process has the real one."""
    from tests.linear import RECIPE

    monkeypatch.setitem(RECIPES, "iql", RECIPE)


@pytest.fixture
def inline(monkeypatch):
    """Jobs run in this process, where TensorFlow is loaded. Gives the folders that were trained."""
    trained = []

    class Inline:
        def __init__(self, function, arguments, log):
            self.error = None
            if function == "train":
                trained.append(Path(arguments["out"]))
            try:
                getattr(job, function)(**{key: value for key, value in arguments.items() if key != "objects"})
            except (InputError, EnvError) as error:
                self.error = str(error)

        def has_ended(self):
            return True

        def failure(self):
            return self.error

        def close(self):
            pass

    monkeypatch.setattr(api, "Process", Inline)
    return trained
