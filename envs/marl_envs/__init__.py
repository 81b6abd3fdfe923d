"""Environments as batches of NumPy arrays. Imports neither `marl` nor TensorFlow."""

from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.actions import random_actions
from marl_envs.codec.native import spec_from_spaces
from marl_envs.draws import uniform
from marl_envs.errors import EnvError, InputError
from marl_envs.feeds import Feed, feed_of, not_a_feed
from marl_envs.making import make
from marl_envs.spec import Image, Part, TeamSpec
from marl_envs.wrapper import Wrapper

__all__ = [
    "BatchedEnv",
    "EnvError",
    "Feed",
    "Image",
    "InputError",
    "Part",
    "Step",
    "TeamSpec",
    "Wrapper",
    "feed_of",
    "make",
    "not_a_feed",
    "random_actions",
    "spec_from_spaces",
    "uniform",
]
