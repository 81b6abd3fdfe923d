"""Environments as batches of NumPy arrays. Imports neither `marl` nor TensorFlow."""

from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.native import spec_from_spaces
from marl_envs.draws import uniform
from marl_envs.errors import EnvError, InputError
from marl_envs.feeds import Feed, feed_of, not_a_feed
from marl_envs.spec import Image, Part, TeamSpec

__all__ = [
    "BatchedEnv",
    "EnvError",
    "Feed",
    "Image",
    "InputError",
    "Part",
    "Step",
    "TeamSpec",
    "feed_of",
    "not_a_feed",
    "spec_from_spaces",
    "uniform",
]
