"""`RUN@STEP` names a checkpoint wherever a policy goes."""

import numpy as np
import pytest

import marl
from marl import InputError
from marl.api.export import export
from marl.evaluation.naming import located
from marl.evaluation.scoring import evaluate
from marl.store.folder import RunFolder
from marl.training.warm_start import initial_weights


def test_a_step_is_split_off_unless_a_folder_has_that_name(tmp_path):
    assert located(tmp_path / "a@1_200") == (tmp_path / "a", 1200)
    (tmp_path / "a@3").mkdir()
    assert located(tmp_path / "a@3", "best") == (tmp_path / "a@3", "best")
    with pytest.raises(InputError, match="Keep one"):
        located(tmp_path / "a@5", "best")


def test_a_step_reaches_eval_export_and_init_from(unbroken, tmp_path):
    run, step = unbroken.run, unbroken.run.checkpoints[-2]
    name, wanted = f"{run.path}@{step}", RunFolder(run.path).weights(step)[0]
    last = RunFolder(run.path).weights("last")[0]
    assert any(not np.array_equal(wanted[key], last[key]) for key in last)
    for found in (np.load(export(name, tmp_path / "w.npz")), initial_weights(name)[0]):
        assert all(np.array_equal(found[key], wanted[key]) for key in wanted)
    assert evaluate(name, 2) == evaluate(run.path, 2, checkpoint=step)
    with pytest.raises(InputError, match=str(step)):  # the steps that it has
        marl.load_policy(f"{run.path}@7")
