"""Two writers of one path never destroy a finished file."""

import pytest

from marl import InputError
from marl.files import atomic, final_name, publish


def test_the_slower_of_two_writers_is_refused(tmp_path):
    path = tmp_path / "episodes.h5"
    with pytest.raises(InputError, match="never overwritten"), atomic(path, new=True) as slow:
        slow.write_text("slow")
        with atomic(path, new=True) as quick:
            quick.write_text("quick")
        assert slow.read_text() == "slow"
        assert final_name(slow.name) == path.name
    assert [file.read_text() for file in tmp_path.iterdir()] == ["quick"]


@pytest.mark.parametrize("taken", ["policy.onnx", "saved/kept"])
def test_several_files_are_published_together_or_not_at_all(tmp_path, taken):
    staging = tmp_path / "staging"
    (staging / "saved").mkdir(parents=True)
    for name in ("policy.json", "policy.onnx"):
        (staging / name).write_text("new")
    theirs = tmp_path / "out" / taken
    theirs.parent.mkdir(parents=True)
    theirs.write_text("theirs")
    with pytest.raises(InputError, match="never overwritten"):
        publish(sorted(staging.iterdir()), tmp_path / "out")
    assert [file.read_text() for file in (tmp_path / "out").rglob("*") if file.is_file()] == ["theirs"]
