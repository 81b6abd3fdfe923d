import functools
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import settings

from marl.data import replay
from marl.runtime import claim_process, onednn_allowed, start_tensorflow
from tests import economy
from tests.runs import LINEAR, ROOT, STATEFUL, at_steps, outcome, train

WITHOUT_TENSORFLOW = ("config", "data", "envs", "reports")

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("repeatable")


def pytest_configure(config):
    if config.option.markexpr == "not slow":
        config.pluginmanager.register(economy)


def pytest_pycollect_makemodule(module_path):
    """Start TensorFlow as a run does before a test module imports it. Some folders spare that time."""
    if not any(module_path.is_relative_to(ROOT / "tests" / name) for name in WITHOUT_TENSORFLOW):
        _start_tensorflow()


@functools.cache
def _start_tensorflow():
    claim_process()
    with onednn_allowed(False):
        start_tensorflow(threads=1)
    from marl.runners import reuse

    reuse.KEPT = 12


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a module's tests on one xdist worker, so that their fixtures and traces are made once.

    A slow test goes to any free worker, unless it needs a fixture of its module.
    """
    for item in items:
        scopes = {definitions[-1].scope for definitions in item._fixtureinfo.name2fixturedefs.values()}
        stays = "module" in scopes or not item.get_closest_marker("slow")
        if stays and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))


def _add_linear(patch):
    from tests.linear import install

    install(patch)


@pytest.fixture
def linear(monkeypatch):
    """Makes the stand-in algorithm of tests/linear.py known in this process."""
    _add_linear(monkeypatch)


@pytest.fixture
def unbroken(_unbroken, linear):
    """A finished run of `linear`, and its folder as a kill at step 50 or 370 would have left it."""
    return _unbroken


@pytest.fixture(scope="session")
def _unbroken(tmp_path_factory):
    root = tmp_path_factory.mktemp("unbroken")
    copies = {n: lambda _, n=n: shutil.copytree(root / "run", root / str(n)) for n in (50, 370)}
    with at_steps(copies), pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "shard_bytes", lambda total: 5000)  # replay wraps by step 370
        _add_linear(patch)
        run = train(root / "run", LINEAR, **STATEFUL)
    return SimpleNamespace(run=run, outcome=outcome(run), root=root)


@pytest.fixture
def killed(unbroken, tmp_path):
    """Checkpoints at steps 100, 200 and 300, and metrics and shards from after them."""
    return shutil.copytree(unbroken.root / "370", tmp_path / "killed")


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken.run.path, tmp_path / "finished")
