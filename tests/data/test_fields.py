"""Stored episodes with fields beyond those of every run."""

from pathlib import Path

import h5py
import pytest

from marl import InputError
from marl.batch import attach, detach, join
from marl.data.dataset import DatasetFiles
from marl.data.stored import StoredEpisodes
from tests.data.support import row
from tests.envs.loads import SHIFT_ENDS

# marl-run collect random --env tests.envs.loads:ShortShift --set record_info=load --episodes 1
FORMAT_2 = Path(__file__).parents[1] / "fixtures/episodes/v2/episodes.h5"


def test_a_file_of_format_2_gives_its_fields():
    with h5py.File(FORMAT_2, locking=False) as file:
        assert file.attrs["format_version"] == 2
        batch = StoredEpisodes(FORMAT_2, file).read(slice(0, 1))
    assert batch["own_truncated"].tolist() == [SHIFT_ENDS]
    assert batch["info/load"].tolist() == [[[10, 11, 12], [20, 21, 22], [30, 0, 32], [40, 0, 0], [50, 0, 0]]]


def test_a_field_of_the_wrong_shape_is_refused(tmp_path):
    path = tmp_path / "episodes.h5"
    path.write_bytes(FORMAT_2.read_bytes())
    with h5py.File(path, "r+") as file:
        file["info/cost"] = [[1.0, 2.0]]
    with pytest.raises(InputError, match=r"'info/cost' has shape \[1, 2\], where \[1, 5, 3\]"):
        DatasetFiles(path)


def test_a_colon_in_a_fields_name_does_not_mark_a_carried_batch():
    own, carried = detach(attach({"info/pump:load": 1}, {"replayed": {"info/pump:load": 2}}))
    assert own == {"info/pump:load": 1}
    assert carried == {"replayed": {"info/pump:load": 2}}


def test_a_field_is_zero_in_the_sequences_that_were_recorded_without_it():
    later = row(1, 2)
    joined = join([row(0, 1), later | {"info/load": later["reward"]}])
    assert joined["info/load"].tolist() == [[0, 0], [100, 101]]
