"""The twin of JaxMARL's SMAX. `start`, `enemy`, `physics` and `senses` hold its rules, as Numba loops."""

from marl_envs.fast.smax.env import Smax

__all__ = ["Smax"]
