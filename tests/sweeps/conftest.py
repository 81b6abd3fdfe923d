import json
from pathlib import Path

import pytest

from marl.algorithms import RECIPES
from marl.errors import EnvError, InputError
from marl.sweeps import api, job
from tests import linear


@pytest.fixture
def inline(monkeypatch):
    """Jobs run in this process, with a cheap stand-in for `iql`. Gives the folders that were trained."""
    trained = []

    class Inline:
        def __init__(self, function, arguments, log):
            self.error = None
            if function == "train":
                trained.append(Path(arguments["out"]))
            try:
                getattr(job, function)(**json.loads(json.dumps(arguments)))
            except (InputError, EnvError) as error:
                self.error = str(error)

        def has_ended(self):
            return True

        def failure(self):
            return self.error

        def close(self):
            pass

    monkeypatch.setattr(api, "Process", Inline)
    monkeypatch.setitem(RECIPES, "iql", linear.RECIPE)
    return trained
