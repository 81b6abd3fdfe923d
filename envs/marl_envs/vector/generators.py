"""Gives each env its own copy of NumPy's and Python's global random generators."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

Result = TypeVar("Result")


class GlobalGenerators:
    """One env's global generators, which are in place only while that env is called.

    Otherwise its episodes would depend on the other envs in the process. Swapping costs about as much
    as a cheap env's step, so it goes on only in episodes whose reset or first step drew a number,
    unless `always`.
    """

    def __init__(self, always: bool = False) -> None:
        self._always = always
        self._numpy = np.random.MT19937(0)
        self._python: Any = None
        self._fresh: Any = None  # both states as they were seeded, until the first step is over
        self._in_use = False

    def reset(self, reset: Callable[[int], Result], seed: int) -> Result:
        """Call the env's `reset(seed)`, with both generators seeded from `seed`."""
        self._in_use = True
        return self._swapped(self._seeded, reset, seed)

    def step(self, step: Callable[[Any], Result], actions: Any) -> Result:
        """Call the env's `step(actions)`, with the generators as its last call left them."""
        if not self._in_use:
            return step(actions)
        result = self._swapped(step, actions)
        if self._fresh is not None:
            self._in_use = self._always or self._fresh != (self._numpy_state(), self._python)
            self._fresh = None
        return result

    def _seeded(self, reset: Callable[[int], Result], seed: int) -> Result:
        own_seed = seed + 2**31  # no episode's seed, so an env that seeds them itself is noticed
        np.random.seed(own_seed % 2**32)  # noqa: NPY002
        random.seed(own_seed)
        self._fresh = self._numpy_state(), random.getstate()
        return reset(seed)

    def _swapped(self, function: Callable[..., Result], *arguments: Any) -> Result:
        numpy = get_bit_generator()
        python = random.getstate()
        set_bit_generator(self._numpy)
        random.setstate(self._python or python)
        try:
            return function(*arguments)
        finally:
            self._python = random.getstate()
            set_bit_generator(numpy)
            random.setstate(python)

    def _numpy_state(self) -> tuple[int, int]:
        """Return the generator's first word and position, one of which changes with any draw or seeding."""
        state: Any = self._numpy.state["state"]
        return int(state["key"][0]), state["pos"]
