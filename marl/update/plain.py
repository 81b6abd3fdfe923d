"""What a user's class may keep in a checkpoint."""

from __future__ import annotations

from typing import Any

import numpy as np

_SCALARS = (bool, int, float, str, type(None), np.number, np.bool_)


def is_plain(value: Any) -> bool:
    """Tell whether a checkpoint gives a value back as it was."""
    if type(value) is list:
        return all(map(is_plain, value))
    if type(value) is dict:
        return all(isinstance(key, str) and is_plain(x) for key, x in value.items())
    return isinstance(value, _SCALARS) or (isinstance(value, np.ndarray) and not value.dtype.hasobject)
