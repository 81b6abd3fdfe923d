"""Batched twins: standard tasks rewritten to step thousands of envs at once, in NumPy or under Numba."""

from marl_envs.batched import BatchedEnv
from marl_envs.fast.foraging import Foraging
from marl_envs.fast.overcooked import Overcooked
from marl_envs.fast.reference import SimpleReference
from marl_envs.fast.rware import Warehouse
from marl_envs.fast.smax import Smax
from marl_envs.fast.speaker_listener import SimpleSpeakerListener
from marl_envs.fast.spread import SimpleSpread

TWINS: dict[str, type[BatchedEnv]] = {
    "simple_spread": SimpleSpread,
    "simple_speaker_listener": SimpleSpeakerListener,
    "simple_reference": SimpleReference,
    "foraging": Foraging,
    "smax": Smax,
    "rware": Warehouse,
    "overcooked": Overcooked,
}
