"""The twin of the multi-robot warehouse. `rules` holds its rules, as Numba loops."""

from marl_envs.fast.rware.env import Warehouse

__all__ = ["Warehouse"]
