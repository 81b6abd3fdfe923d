import numpy as np
import pytest

from marl import ops
from tests.support import tensors

BATCH = {
    "obs": np.float32([[10, 11, 12, 13], [20, 21, 99, 99]]),
    "acting": np.array([[1, 0, 1, 1], [1, 1, 1, 1]], bool)[..., None],
    "reward": np.float32([[1, 2, 3], [4, 99, 99]]),
    "mask": np.array([[1, 1, 1], [1, 0, 0]], bool),
    "weight": np.float32([[0, 1, 1], [2, 0, 0]]),
    "importance": np.float32([0.5, 1]),
}


@pytest.mark.parametrize(
    ("view", "obs", "reward"),
    [
        (ops.first_step, [[10], [20]], [[1], [4]]),
        (ops.last_observation, [[13], [21]], [[1], [4]]),
        (ops.without_final, [[10, 11, 12], [20, 21, 99]], BATCH["reward"].tolist()),
    ],
)
def test_a_view_cuts_only_the_arrays_that_have_steps(view, obs, reward):
    found = {key: x.numpy().tolist() for key, x in view(tensors(BATCH)).items()}
    assert (found["obs"], found["reward"], found["importance"]) == (obs, reward, [0.5, 1])


def test_nobody_acts_on_padding():
    assert ops.acting(tensors(BATCH)).numpy()[..., 0].tolist() == [[1, 0, 1], [1, 0, 0]]


def test_a_mean_over_steps_goes_by_their_weights():
    assert ops.step_mean(BATCH["reward"][..., None], tensors(BATCH)) == (2 + 3 + 2 * 4) / 4
