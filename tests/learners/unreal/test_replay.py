import numpy as np
import pytest

from marl.batch import detach, join, lengths
from marl.learners.unreal.replay import half_and_half
from marl.runners.system import build_learner
from marl.store import archive
from tests.data.support import SPEC, assert_same, config, draw, numbers, row


def replay(folder, **settings):
    settings = {"algo": "unreal", "batch_size": 200, "reward_prediction": {"batch_size": 200}} | settings
    made = config(off_policy={"enabled": True, "sampling": "rebalanced"}, **settings)
    return build_learner(made, SPEC).source(folder)


def paying(number, rewards):
    batch = row(number, len(rewards))
    batch["reward"][:] = rewards
    return batch


def test_fresh_rows_come_once_and_the_oldest_leave_replay(tmp_path):
    buffer = replay(tmp_path, buffer_steps=9)
    for number, length in enumerate([4, 2, 3, 4]):
        buffer.add(row(number, length))
        fresh, samples = detach(draw(buffer))
        assert numbers(fresh).tolist() == [number]
        assert not buffer.ready()
    for name in ("uniform", "rebalanced"):
        rows = samples[name]
        assert set(zip(numbers(rows), lengths(rows), strict=True)) == {(1, 2), (2, 3), (3, 4)}
        np.testing.assert_array_equal(rows["weight"], rows["mask"])
        np.testing.assert_array_equal(rows["memory"][:, 0, 0], numbers(rows) + 1)
    assert set(numbers(samples["rewards"])) == {1, 2, 3}


def test_half_of_the_rebalanced_samples_hold_a_reward(tmp_path):
    buffer = replay(tmp_path)
    buffer.add(
        join([paying(0, [0, 0, 0, 0, -2]), *(paying(n, [0, 0, 0]) for n in range(1, 9)), paying(9, [5])])
    )
    samples = detach(draw(buffer))[1]
    assert np.isin(numbers(samples["rebalanced"]), [0, 9]).sum() == 100
    assert np.isin(numbers(samples["uniform"]), [0, 9]).sum() < 60
    steps = samples["rewards"]
    rewards = steps["reward"][steps["weight"] > 0]
    assert (len(rewards), (rewards != 0).sum(), set(rewards)) == (200, 100, {-2, 0, 5})


def test_a_reward_comes_with_the_steps_before_it_in_its_own_row(tmp_path):
    buffer = replay(tmp_path)
    buffer.add(join([paying(0, [0, 0, 0, 0, 1]), paying(1, [1, 0])]))
    steps, found = detach(draw(buffer))[1]["rewards"], set()
    for obs, mask, weight in zip(steps["obs"][:, :-1, 0], steps["mask"], steps["weight"], strict=True):
        assert weight.tolist() == np.eye(3)[mask.sum() - 1].tolist()
        found.add(" ".join(f"{number:.0f}{t:.0f}" for number, t in obs[mask]))
    assert found == {"00", "00 01", "00 01 02", "01 02 03", "02 03 04", "10", "10 11"}


@pytest.mark.parametrize("reward", [0, 1])
def test_one_kind_of_step_fills_the_samples(reward, tmp_path):
    buffer = replay(tmp_path, buffer_steps=1)  # the newest row stays, however long
    buffer.add(paying(0, [reward] * 3))
    for name, rows in detach(draw(buffer))[1].items():
        assert len(rows["mask"]) == 200
        assert (rows["reward"][rows["weight"] > 0] == (0 if name == "rewards" else reward)).all()


def test_the_samples_and_their_classes_ignore_the_offset_and_the_units_of_rewards(tmp_path):
    found = []
    for scale, shift in [(1, 0), (1, -10), (1e-7, 0), (1e7, 1e7)]:
        buffer = replay(tmp_path / str(len(found)))
        rewards = np.array([[0, 0, 0, -2], [0, 0, 0, 0], [0, 5, 0, 0]]) * scale + shift
        buffer.add(join([paying(number, own) for number, own in enumerate(rewards)]))
        samples = detach(draw(buffer))[1]
        steps = samples["rewards"]
        found.append([numbers(samples["rebalanced"]), np.sign(steps["reward"][steps["weight"] > 0])])
    assert set(found[0][1]) == {-1, 0, 1}
    np.testing.assert_array_equal(found[1:], [found[0]] * 3)


def test_an_odd_sample_favours_neither_kind():
    rng, marked = np.random.default_rng(0), np.arange(50) == 7
    assert np.mean([half_and_half(rng, marked, 1) == 7 for _ in range(1000)]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("added", [0, 6])
def test_a_restored_buffer_goes_on_exactly(added, tmp_path):
    buffer, again = (replay(tmp_path, buffer_steps=10) for _ in range(2))
    for number in range(added):
        buffer.add(paying(number, [0, 0, number % 2]))
        if number < 4:
            draw(buffer)
    archive.write_state(tmp_path / "state.npz", buffer.save())
    again.restore(archive.read_state(tmp_path / "state.npz"))
    for number in range(6, 9):
        for each in (buffer, again):
            each.add(paying(number, [number % 2, 0]))
        assert_same(draw(buffer), draw(again))
