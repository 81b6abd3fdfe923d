"""Files of episodes: what `collect` writes, what is read back, and what is refused."""

import h5py
import numpy as np
import pytest

from marl import batch as batches
from marl.data import replay, shards
from marl.data.dataset import Dataset, DatasetFiles
from marl.data.replay import Replay
from marl.errors import InputError, RunError
from marl.evaluation import collection
from tests.data.support import SPEC, assert_same, config, draw, numbers, row


def opened(source, folder, **settings):
    found, made = DatasetFiles(source), config(dataset=str(source), **settings)
    found.copy(folder, made, found.spec)
    return Dataset(made.replay(found.spec), found.spec, np.random.default_rng(0), folder)


def everything(source, folder, **settings):
    return batches.join(list(opened(source, folder, **settings).initial_contents()))


def collected(path, env, episodes=25, **settings):
    return collection.collect(
        "random", path, episodes, settings={"env": f"tests.envs.stubs:{env}"} | settings
    )


def arrays_in(path):
    with h5py.File(path) as file:
        return {key: array[:] for key, array in file.items()}


def write(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **options)
    return path


def pymarl():
    """With a limit of 4: terminated after 2 steps, cut at 4, cut at 3, never filled, and terminated at 4."""
    rng = np.random.default_rng(0)
    arrays = {
        "obs": rng.random((5, 5, 2, 3)),
        "state": rng.random((5, 5, 6)),
        "actions": rng.integers(4, size=(5, 5, 2, 1)),
        "avail_actions": np.ones((5, 5, 2, 4), np.int32),
        "reward": rng.random((5, 5, 1)),
        "terminated": np.zeros((5, 5, 1), np.uint8),
        "filled": (np.arange(5) < np.array([[3], [5], [4], [0], [5]]))[..., None].astype(np.int64),
    }
    arrays["terminated"][0, 1] = arrays["terminated"][4, 3] = 1
    arrays["obs"][0, 3:] = arrays["reward"][0, 2:] = np.nan  # padding may hold anything
    arrays["obs"][1, 2:, 1], arrays["avail_actions"][1, 2:, 1, 1:], arrays["actions"][1, 2:, 1] = 0, 0, 0
    arrays["avail_actions"][4, 4] = 0
    return arrays


def test_collected_episodes_are_what_the_env_gave(tmp_path):
    result = collected(tmp_path / "d.h5", "Solo")
    data = arrays_in(tmp_path / "d.h5")
    lengths = data["mask"].sum(axis=1)
    assert len(set(lengths)) > 2 and data["obs"].shape[:2] == (25, lengths.max() + 1)
    assert data["reward"].sum(axis=1).tolist() == list(result.returns)
    for i, length in enumerate(lengths):
        actions = data["actions"][i, :length, 0, 0].tolist()
        assert data["reward"][i, :length].tolist() == actions  # this env pays the action
        assert data["last_actions"][i, : length + 1, 0, 0].tolist() == [-1, *actions]
        assert data["last_reward"][i, : length + 1].tolist() == [0, *actions]
        assert data["legal"][i, :length, 0, 1].tolist() == [t % 2 for t in range(length)]
        ending, other = ("terminated", "truncated") if actions[-1] == 2 else ("truncated", "terminated")
        assert np.flatnonzero(data[ending][i]).tolist() == [length - 1] and not data[other][i].any()
        assert not data["obs"][i, length + 1 :].any()


def test_a_file_written_in_small_pieces_is_the_same(tmp_path, monkeypatch):
    collected(tmp_path / "whole.h5", "Solo")
    monkeypatch.setattr(collection, "_PIECE_BYTES", 1)
    collected(tmp_path / "pieces.h5", "Solo")
    assert_same(arrays_in(tmp_path / "whole.h5"), arrays_in(tmp_path / "pieces.h5"))


@pytest.mark.parametrize(
    "env", ["Solo", "LeaverJoiner", "DictObs", "Turns", "MultiDiscreteActions", "Skirmish"]
)
def test_a_collected_file_is_read_back_whole_through_small_shards(tmp_path, monkeypatch, env):
    monkeypatch.setattr(shards, "shard_bytes", lambda total: 1000)
    collected(tmp_path / "d.h5", env)
    data, read = arrays_in(tmp_path / "d.h5"), everything(tmp_path / "d.h5", tmp_path / "copy")
    assert len(list(tmp_path.glob("copy/*.h5"))) > 1
    seen = np.pad(data["mask"], [(0, 0), (1, 0)], constant_values=True)
    for key, array in data.items():
        real = seen if batches.is_observed(key) else data["mask"]
        assert read[key].dtype == array.dtype
        np.testing.assert_array_equal(read[key][real], array[real], err_msg=key)


def test_a_runs_replay_serves_without_its_evicted_rows_or_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "shard_bytes", lambda total: 1500)
    buffer = Replay(
        config(buffer_episodes=9).replay(SPEC), SPEC, np.random.default_rng(0), tmp_path / "run/replay"
    )
    for number in range(22):
        buffer.add(row(number, 3))
    buffer.save()
    dataset = opened(tmp_path / "run", tmp_path / "copy", batch_size=300)
    batch = draw(dataset)
    assert set(numbers(batch)) == set(range(13, 22))
    assert "memory" not in batch


@pytest.mark.parametrize("bare", [False, True])
def test_pymarl_endings_are_told_apart(tmp_path, bare):
    arrays = pymarl()
    stored = {k: v[..., 0] if bare and v.shape[-1] == 1 else v for k, v in arrays.items()}
    read = everything(write(tmp_path / "d.h5", stored, compression="gzip"), tmp_path / "copy")
    mask = read["mask"]
    assert mask.sum(axis=1).tolist() == [2, 4, 3, 4]
    assert np.argwhere(read["terminated"] & mask).tolist() == [[0, 1], [3, 3]]
    assert np.argwhere(read["truncated"] & mask).tolist() == [[1, 3], [2, 2]]
    np.testing.assert_allclose(read["obs"][2, :4], arrays["obs"][2, :4])  # with the final observation
    np.testing.assert_allclose(read["reward"][mask], arrays["reward"][[0, 1, 2, 4], :4, 0][mask])
    assert read["alive"][1, :, 1].tolist() == [True, True, False, False, False]
    assert read["last_actions"][1, :, 1, 0].tolist() == [-1, *arrays["actions"][1, :2, 1, 0], -1, -1]
    assert read["legal"].any(axis=-1).all()


def test_a_time_limit_marked_as_terminated_can_be_made_to_bootstrap(tmp_path, caplog):
    read = everything(write(tmp_path / "d.h5", pymarl()), tmp_path / "copy", dataset_time_limit=4)
    assert np.argwhere(read["terminated"] & read["mask"]).tolist() == [[0, 1]]
    assert read["truncated"][3, 3] and not caplog.text


def test_a_terminated_episode_need_not_fill_its_final_slot(tmp_path):
    arrays = pymarl()
    arrays["filled"][0, 2], arrays["obs"][0, 2] = 0, np.nan
    read = everything(write(tmp_path / "d.h5", arrays), tmp_path / "copy")
    assert read["mask"][0].sum() == 2 and read["terminated"][0, 1] and np.isfinite(read["obs"]).all()


@pytest.mark.parametrize("key", pymarl())
def test_a_missing_or_misshapen_pymarl_key_is_named(tmp_path, key):
    arrays = pymarl()
    with pytest.raises(InputError, match=f"'{key}' has shape"):
        DatasetFiles(write(tmp_path / "shape.h5", arrays | {key: arrays[key][:, 0]}))
    del arrays[key]
    with pytest.raises(InputError, match=f"'{key}' is missing"):
        DatasetFiles(write(tmp_path / "missing.h5", arrays))


@pytest.mark.parametrize(
    ("key", "place", "value", "message"),
    [
        ("actions", (2, 1), 4, "'actions' is out of range for 4 actions, first in episode 2 at step 1"),
        ("actions", (2, 1), -1, "'actions' is out of range"),
        ("actions", (2, 1), 2**32, "'actions' holds a value that is not a whole number"),
        ("actions", (2, 1), 0.5, "'actions' holds a value that is not a whole number"),
        ("actions", (1, 3), 2, "'avail_actions' forbids, first in episode 1 at step 3"),
        ("obs", (1, 4), np.nan, "'obs' holds NaN .* episode 1 at step 4"),
        ("state", (0, 0), 1e300, "'state' holds NaN or an infinite"),
        ("reward", (4, 3), np.inf, "'reward' holds NaN or an infinite"),
        ("terminated", (1, 0), 2, "'terminated' holds a value that is not 0 or 1"),
        ("filled", (1, 1), 0, "'filled' has a gap"),
        ("filled", ..., 0, "holds no steps"),
    ],
)
def test_a_bad_value_is_named_with_its_place(tmp_path, key, place, value, message):
    arrays = pymarl()
    arrays[key] = arrays[key].astype(np.float64)
    arrays[key][place] = value
    with pytest.raises(InputError, match=message):
        opened(write(tmp_path / "d.h5", arrays), tmp_path / "copy")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda file: file.pop("reward"), "'reward' is missing"),
        (
            lambda file: file["obs"].resize(3, axis=1),
            r"'obs' has shape \[25, 3, 2, 2\], where \[25, 6, 2, 2\]",
        ),
        (lambda file: file["terminated"].__setitem__((3, 0), True), "before the episode's last step"),
        (lambda file: file.attrs.pop("spec"), "'spec' is missing"),
        (lambda file: file.attrs.modify("format_version", 3), "Upgrade"),
        (lambda f: (f.attrs.modify("format_version", 3), f.attrs.pop("spec"), f.pop("mask")), "Upgrade"),
        (lambda file: (file.pop("reward"), file.create_dataset("reward", data=["a"])), "numbers are needed"),
    ],
)
def test_a_broken_file_of_our_own_is_refused(tmp_path, harm, message):
    collected(tmp_path / "d.h5", "Stub")
    with h5py.File(tmp_path / "d.h5", "a") as file:
        harm(file)
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "d.h5", tmp_path / "copy")


@pytest.mark.parametrize("kind", ["link", "link in a group", "virtual", "storage"])
def test_a_file_that_links_to_another_is_refused(tmp_path, kind):
    arrays = pymarl()
    other, obs = str(write(tmp_path / "other.h5", arrays)), arrays.pop("obs")
    with h5py.File(write(tmp_path / "d.h5", arrays), "a") as file:
        if kind == "link":
            file["obs"] = h5py.ExternalLink(other, "obs")
        elif kind == "link in a group":
            file["inner/obs"], file["obs"] = h5py.ExternalLink(other, "obs"), h5py.SoftLink("/inner/obs")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(obs.shape, obs.dtype)
            layout[:] = h5py.VirtualSource(other, "obs", obs.shape)
            file.create_virtual_dataset("obs", layout)
        else:
            file.create_dataset("obs", data=obs, external=str(tmp_path / "raw"))
    with pytest.raises(InputError, match="obs' links to another file"):
        DatasetFiles(tmp_path / "d.h5")


def test_what_is_no_dataset_is_refused(tmp_path):
    collected(tmp_path / "d.h5", "Stub")
    data = bytearray((tmp_path / "d.h5").read_bytes())
    (tmp_path / "short.h5").write_bytes(data[:-100])
    with h5py.File(tmp_path / "d.h5") as file:
        data[file["obs"].id.get_chunk_info(0).byte_offset + 20] ^= 1
    (tmp_path / "flipped.h5").write_bytes(data)
    (tmp_path / "text.h5").write_text("obs,reward")
    problems = dict.fromkeys(["short.h5", "flipped.h5", "text.h5"], "damaged")
    for name, message in (problems | {"absent.h5": "does not exist", ".": "no replay"}).items():
        with pytest.raises(InputError, match=message):
            opened(tmp_path / name, tmp_path / "copy")


def test_a_damaged_copy_says_how_to_make_it_again(tmp_path):
    collected(tmp_path / "d.h5", "Stub")
    opened(tmp_path / "d.h5", tmp_path / "copy")
    next(tmp_path.glob("copy/*.h5")).unlink()
    with pytest.raises(RunError, match=r"rows-.*Delete .*manifest.json"):
        Dataset(config(dataset="d.h5").replay(SPEC), SPEC, np.random.default_rng(0), tmp_path / "copy")
