import gc
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import settings

from marl.buffers import replay
from marl.runtime import start_tensorflow
from tests.runs import STATEFUL, at_steps, outcome, train

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("repeatable")


def pytest_configure():
    # Before any test module imports it, so that the tests run with the thread counts of a real run.
    start_tensorflow(threads=1)
    gc.freeze()  # tracing makes many objects, and each full collection would walk all of TensorFlow's
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A finished run, and its folder as a kill at step 50 or 370 would have left it. Replay wraps by then."""
    root = tmp_path_factory.mktemp("unbroken")
    copies = {n: lambda _, n=n: shutil.copytree(root / "run", root / str(n)) for n in (50, 370)}
    with at_steps(copies), pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "shard_bytes", lambda total: 5000)
        run = train(root / "run", **STATEFUL)
    return SimpleNamespace(run=run, outcome=outcome(run), root=root)


@pytest.fixture
def killed(unbroken, tmp_path):
    """Checkpoints at steps 100, 200 and 300, and metrics and shards from after them."""
    return shutil.copytree(unbroken.root / "370", tmp_path / "killed")


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken.run.path, tmp_path / "finished")
