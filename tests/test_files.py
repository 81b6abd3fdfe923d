"""Two writers of one path never destroy a finished file."""

import pytest

from marl import InputError
from marl.files import atomic, final_name


def test_the_slower_of_two_writers_is_refused(tmp_path):
    path = tmp_path / "episodes.h5"
    with pytest.raises(InputError, match="never overwritten"), atomic(path, new=True) as slow:
        slow.write_text("slow")
        with atomic(path, new=True) as quick:
            quick.write_text("quick")
        assert slow.read_text() == "slow"
        assert final_name(slow.name) == path.name
    assert [file.read_text() for file in tmp_path.iterdir()] == ["quick"]
