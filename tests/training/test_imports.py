"""Importing TensorFlow quickly."""

import gc
import importlib
import sys

import pytest

from marl.runtime import imports


@pytest.fixture
def unused(tmp_path, monkeypatch):
    (tmp_path / "seldom_used.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(imports, "_UNUSED", ("seldom_used", "json"))
    monkeypatch.setattr(gc, "freeze", lambda: None)
    yield "seldom_used"
    sys.modules.pop("seldom_used", None)


def test_a_claimed_process_hides_unused_libraries_only_meanwhile(unused, monkeypatch):
    monkeypatch.setattr(imports, "_claimed", True)
    with imports.importing_quickly():
        assert importlib.import_module("json")  # it was in use already
        with pytest.raises(ImportError):
            importlib.import_module(unused)
    assert importlib.import_module(unused)
    assert gc.isenabled()


def test_a_script_keeps_all_of_its_libraries(unused, monkeypatch):
    monkeypatch.setattr(imports, "_claimed", False)
    with imports.importing_quickly():
        assert importlib.import_module(unused)
