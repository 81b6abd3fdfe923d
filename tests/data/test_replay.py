"""Replay against plain loops."""

import copy
import json
from collections import Counter

import h5py
import numpy as np
import pytest

from marl import batch as batches
from marl.data import replay, shards
from marl.data.queue import Queue
from marl.data.replay import Replay
from marl.errors import InputError, RunError
from marl_envs import TeamSpec
from tests.data.support import SPEC, assert_same, config, draw, numbers, row

LENGTHS = [1, 7, 3, 12, 2, 5]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(replay, "shard_bytes", lambda total: 1500)


def filled(folder, lengths=LENGTHS, **settings):
    buffer = Replay(config(**settings).replay(SPEC), SPEC, np.random.default_rng(0), folder)
    for number, length in enumerate(lengths):
        buffer.add(row(number, length))
    return buffer


def test_whole_episodes_come_back_as_they_were_stored(tmp_path):
    batch = draw(filled(tmp_path, batch_size=64, window="episode"))
    assert set(numbers(batch)) == set(range(len(LENGTHS)))
    for i, number in enumerate(numbers(batch)):
        length = LENGTHS[number]
        one = batches.trim({key: array[i : i + 1] for key, array in batch.items()}, length)
        extras = {"weight": np.ones((1, length)), "importance": np.ones(1)}
        assert_same(one, row(number, length) | extras)
        assert not batch["mask"][i, length:].any() and not batch["weight"][i, length:].any()


def test_a_window_has_its_burn_in_before_it_and_its_lookahead_after(tmp_path):
    batch = draw(filled(tmp_path, batch_size=600, window=4, burn_in=2, n_step=3))
    expected = set()
    for number, length in enumerate(LENGTHS):
        for first in range(-3, length):
            learnt = tuple(t for t in range(first, first + 4) if 0 <= t < length)
            given = tuple(t for t in range(learnt[0] - 2, learnt[-1] + 3) if 0 <= t < length)
            expected.add((number, given, learnt))
    found = set()
    for i, number in enumerate(numbers(batch)):
        real = batch["mask"][i]
        times = (batch["reward"][i, real] - 100 * number).astype(int)
        found.add((number, tuple(times), tuple(times[batch["weight"][i, real] > 0])))
        assert batch["obs"][i, : len(times) + 1, 1, 1].tolist() == [*times, times[-1] + 1]
        assert batch["terminated"][i, real].tolist() == [t == LENGTHS[number] - 1 for t in times]
        assert (batch["memory"][i] == (number + 1 if times[0] == 0 else 0)).all()
    assert found == expected


@pytest.mark.parametrize("window", ["episode", 1, 4])
def test_every_step_is_learnt_from_equally_often(tmp_path, window):
    batch = draw(filled(tmp_path, batch_size=30_000, window=window))
    counts = Counter(batch["reward"][batch["weight"] > 0].tolist())
    assert len(counts) == sum(LENGTHS)
    assert max(counts.values()) / min(counts.values()) < 1.2


def test_the_oldest_episodes_go_first_and_their_shards_with_them(tmp_path):
    buffer = filled(tmp_path, [5] * 60, buffer_episodes=10, batch_size=500)
    assert set(numbers(draw(buffer))) == set(range(50, 60))
    buffer.save()
    stored = []
    for path in tmp_path.glob("*.h5"):
        with h5py.File(path) as file:
            stored += numbers(file).tolist()
    assert set(range(50, 60)) <= set(stored) <= set(range(45, 60))


def test_an_episode_in_pieces_counts_once_and_is_usable_before_its_end(tmp_path):
    buffer = filled(tmp_path, [], buffer_episodes=2, batch_size=200)
    assert not buffer.ready()
    held = []
    for number, end in enumerate([None, "truncated", None, None, "terminated", "terminated"]):
        buffer.add(row(number, 3, end))
        held.append(sorted(set(numbers(draw(buffer)))))
    assert (held[0], held[4], held[5]) == ([0], [0, 1, 2, 3, 4], [2, 3, 4, 5])


def test_a_bound_in_bytes_evicts_too_but_never_the_newest_row(tmp_path):
    gigabytes = 18.5 * batches.step_bytes(SPEC) / 1e9
    buffer = filled(tmp_path, [5] * 10, buffer_gb=gigabytes, batch_size=200)
    assert set(numbers(draw(buffer))) == {7, 8, 9}
    buffer.add(row(10, 40))
    assert set(numbers(draw(buffer))) == {10}


@pytest.mark.parametrize("settings", [{}, {"window": 3, "priorities": {"alpha": 0.6}}])
def test_samples_depend_on_neither_shard_ends_nor_saves_nor_restores(tmp_path, monkeypatch, settings):
    def samples(name, size, restoring):
        monkeypatch.setattr(replay, "shard_bytes", lambda total: size)
        buffer, drawn = filled(tmp_path / name, [], buffer_episodes=9, **settings), []
        for number, length in enumerate(LENGTHS * 5):
            buffer.add(row(number, length))
            drawn.append(draw(buffer))
            buffer.report(drawn[-1]["reward"][:, 0] / 100)
            if restoring and number % 4 == 0:
                state = copy.deepcopy(buffer.save())
                buffer = filled(tmp_path / name, [], buffer_episodes=9, **settings)
                buffer.restore(state)
        return drawn

    expected = samples("ram", 10**9, False)
    for variant in [("tiny", 1, False), ("mixed", 3000, True), ("tail", 10**9, True), ("all", 1, True)]:
        for one, other in zip(expected, samples(*variant), strict=True):
            assert_same(one, other)


def test_many_updates_are_sampled_in_calls_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_CALL_BYTES", 3 * 8 * 13 * batches.step_bytes(SPEC))
    calls = list(filled(tmp_path).sample(7, 0.0))
    assert [(count, len(batch["mask"])) for count, batch in calls] == [(3, 24), (3, 24), (1, 8)]


@pytest.mark.parametrize(("progress", "beta"), [(0.0, 0.4), (0.5, 0.7), (1.0, 1.0)])
def test_priorities_set_the_chances_and_importance_weights_undo_them(tmp_path, progress, beta):
    buffer = filled(tmp_path, [2] * 4, batch_size=20_000, priorities={"alpha": 0.5})
    errors = np.array([1.0, 4.0, 9.0, 16.0])
    buffer.report(errors[numbers(draw(buffer))] - 1e-3)
    buffer.add(row(4, 2))  # a new row gets the highest priority so far
    batch, priorities = draw(buffer, progress), np.array([1, 2, 3, 4, 4])
    np.testing.assert_allclose(np.bincount(numbers(batch)) / 20_000, priorities / 14, atol=0.01)
    np.testing.assert_allclose(batch["importance"], (1 / priorities[numbers(batch)]) ** beta, rtol=1e-5)


def test_priorities_stay_with_their_steps_as_rows_are_evicted(tmp_path):
    settings = {"window": 1, "td_lambda": 0, "priorities": {"alpha": 1.0}}
    buffer = filled(tmp_path, [3, 5, 2], buffer_episodes=3, batch_size=500, **settings)
    buffer.report(np.where(draw(buffer)["reward"][:, 0] == 103, 1000.0, 0.0))
    buffer.add(row(3, 1))
    assert set(draw(buffer)["reward"][:, 0]) == {103, 300}


def test_a_shard_explains_itself_to_plain_h5py(tmp_path):
    manifest = filled(tmp_path).save()["manifest"]
    assert json.loads((tmp_path / "manifest.json").read_text()) == manifest
    assert len(manifest["shards"]) > 1
    lengths = []
    for entry in manifest["shards"]:
        with h5py.File(tmp_path / entry["file"]) as file:
            assert file.attrs["format_version"] == 2 and "T + 1" in file.attrs["description"]
            assert TeamSpec.from_json(json.loads(file.attrs["spec"])) == SPEC
            assert all(array.chunks is None for array in file.values())
            assert not file["reward"][:][~file["mask"][:]].any()
            lengths += file["mask"][:].sum(axis=1).tolist()
    assert lengths == LENGTHS


def test_a_shard_stays_while_a_checkpoint_needs_it(tmp_path):
    buffer = filled(tmp_path, buffer_episodes=6)
    state, needed = copy.deepcopy(buffer.save()), buffer.files()
    buffer.release(needed)
    for number in range(6, 40):
        buffer.add(row(number, 5))
    back = filled(tmp_path, [], buffer_episodes=6, batch_size=200)
    back.restore(state)
    assert set(numbers(draw(back))) == set(range(6))
    buffer.release([])
    assert not any((tmp_path / name).exists() for name in needed)


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data[:-1] + b"\x7f", None])
def test_a_damaged_shard_is_named_and_nothing_is_restored(tmp_path, harm):
    state = filled(tmp_path).save()
    path = tmp_path / state["manifest"]["shards"][0]["file"]
    path.write_bytes(harm(path.read_bytes())) if harm else path.unlink()
    buffer = filled(tmp_path, [])
    with pytest.raises(RunError, match=path.name):
        buffer.restore(state)
    assert not buffer.ready()


def test_a_shard_of_a_later_format_asks_for_an_upgrade(tmp_path):
    path = tmp_path / shards.write_shard(tmp_path, 0, row(0, 2), SPEC, "sum")["file"]
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(InputError, match="Upgrade"):
        shards.map_shard(path)


def test_shards_grow_only_when_too_many_would_be_open(monkeypatch):
    monkeypatch.setattr(shards, "allow_open_files", lambda wanted: 8192)
    assert shards.shard_bytes(10**6) == shards.shard_bytes(10**10)
    assert 10**12 / shards.shard_bytes(10**12) <= 2048


def test_a_queue_hands_its_rows_over_once():
    queue = Queue()
    queue.add(row(0, 2))
    queue.add(row(1, 4))
    batch = draw(queue)
    assert batch["weight"].tolist() == [[1, 1, 0, 0], [1, 1, 1, 1]]
    assert not queue.ready()
