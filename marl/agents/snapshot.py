"""Copies of a user's function that each have variables of their own."""

from __future__ import annotations

import copy
import inspect
import io
import pickle
import random
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import cloudpickle
import numpy as np

# A copied generator would draw the same numbers in every copy.
_SHARED = (type, np.random.Generator, np.random.RandomState, random.Random)
_WALKED = (FunctionType, MethodType, CellType, dict, list, tuple, set)


class Snapshot:
    """A function as it is now: with its closure, its defaults and the globals of its file that it uses.

    Classes, random generators, other modules and whatever cannot be copied, such as an open connection,
    are shared between the copies. The bytes never leave this object.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        shared: list[Any] = []

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if not _is_shared(value):
                    return None
                shared.append(value)
                return len(shared) - 1

        file = io.BytesIO()
        home = inspect.getmodule(getattr(function, "func", function))
        is_new = home is not None and home.__name__ not in cloudpickle.list_registry_pickle_by_value()
        if is_new:
            cloudpickle.register_pickle_by_value(home)
        try:
            Pickler(file).dump(function)
        finally:
            if is_new:
                cloudpickle.unregister_pickle_by_value(home)
        self._bytes = file.getvalue()
        self._shared = shared

    def copy(self) -> Any:
        """Make a copy that no other has changed."""
        shared = self._shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> Any:
                return shared[index]

        return Unpickler(io.BytesIO(self._bytes)).load()


def _is_shared(value: Any) -> bool:
    if isinstance(value, _SHARED) or inspect.ismodule(value):
        return True
    if isinstance(value, _WALKED):
        return False
    try:
        cloudpickle.dumps(copy.deepcopy(value))
    except Exception:  # each library refuses in its own way
        return True
    return False
