import tempfile

from marl.runtime.scratch import Scratch
from tests.runs import python

KILLED = "import os; from marl.runtime.scratch import Scratch; kept = Scratch('marl-node-'); os._exit(1)"


def test_a_new_folder_clears_those_of_killed_processes_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    live, unmarked = Scratch("marl-node-"), tmp_path / "marl-node-of-the-first-release"
    unmarked.mkdir()
    python("-c", KILLED)
    assert len(list(tmp_path.iterdir())) == 3
    new = Scratch("marl-node-")
    assert set(tmp_path.iterdir()) == {live.path, new.path, unmarked}
    live.close()
    del new
    assert list(tmp_path.iterdir()) == [unmarked]
