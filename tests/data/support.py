"""Experience in which every step can be told from every other."""

import numpy as np

from marl import batch as batches
from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl_envs import TeamSpec
from marl_envs.spec import allocate

SPEC = TeamSpec(agents=("a", "b"), obs_size=2, state_size=1, action_sizes=(3,))


def config(**settings):
    return parse_config(Document({"algo": "qmix", "batch_size": 8} | settings)).resolved(SPEC)


def row(number, length, end="terminated"):
    """A batch of one row. Both agents observe `[number, t]`, and step t pays `100 * number + t`."""
    batch = batches.blank(allocate(batches.step_layout(SPEC), 1, 1), 1, length)
    for key in ("mask", "legal", "alive", "acting"):
        batch[key][:] = True
    batch["obs"][..., 0], batch["obs"][..., 1] = number, np.arange(length + 1)[:, None]
    batch["reward"][:] = 100 * number + np.arange(length)
    if end:
        batch[end][0, -1] = True
    return batch | {"memory": np.full((1, 2, 4), number + 1, np.float32)}


def draw(buffer, progress=0.0):
    ((_, batch),) = buffer.sample(1, progress)
    return batch


def numbers(batch):
    return batch["obs"][:, 0, 0, 0].astype(int)


def assert_same(one, other):
    assert one.keys() == other.keys()
    for key in one:
        np.testing.assert_array_equal(one[key], other[key], err_msg=key)
