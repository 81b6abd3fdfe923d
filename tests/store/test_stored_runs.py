"""Each kind of run that a release wrote gives the actions that it gave then, and resumes."""

import json
import shutil

import numpy as np
import pytest

from tests.fixtures.make_runs import actions_of, outputs_of
from tests.runs import ROOT, resume, rows

STORED = sorted((ROOT / "tests/fixtures/runs").glob("*/*"))


@pytest.fixture(params=STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_it_acts_as_it_did(stored, tmp_path):
    recorded = json.loads((stored / "recorded.json").read_text())
    outputs = outputs_of(stored)
    assert outputs.keys() == recorded["outputs"].keys()
    for name, expected in recorded["outputs"].items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-4, rtol=1e-4, err_msg=name)
    np.testing.assert_allclose(actions_of(stored, tmp_path), recorded["actions"], atol=1e-4)


def test_it_resumes(stored, caplog):
    before = rows(stored)
    after = rows(resume(stored, steps=140))
    assert after[: len(before)] == before
    assert after[-1]["step"] == 140 and after[-1]["updates"] > before[-1]["updates"]
    assert "afresh" not in caplog.text
