"""A policy and a critic with outputs that a test chooses, on episodes of one step."""

import numpy as np
import tensorflow as tf

from tests.support import random_batch

BARE = {"entropy": 0, "normalise_values": False, "core": "none", "gamma": 0.5, "reward.standardise": False}


def fix(learner, logits, value):
    for head, bias in [
        (learner.networks["agent"].towers[0].head, logits),
        (learner.networks["critic"].heads[0], [value]),
    ]:
        head.kernel.assign(tf.zeros_like(head.kernel))
        head.bias.assign(np.float32(bias))


def one_step(learner, rewards):
    """Terminal steps on which both agents took action 0 with probability 1/3."""
    batch = random_batch(learner, [1] * len(rewards))
    batch["actions"][:], batch["terminated"][:], batch["reward"][:, 0] = 0, True, rewards
    batch["log_prob"][:] = np.log(1 / 3)
    return batch
