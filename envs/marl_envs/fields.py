"""The fields that an env adds to each step: arrays with a value for each agent, declared once here.

A field has the same name in a `Step`, in a batch and in a dataset. What a step leaves out is zero.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from marl_envs.spec import Arrays, Layout, TeamSpec

INFO = "info/"  # and then a name in the env's `info`


def own_fields(spec: TeamSpec) -> Layout:
    """Declare each agent's own reward, and whether its own time ran out while the others played on."""
    return {
        "own_reward": ((spec.n_agents,), np.dtype(np.float32)),
        "own_truncated": ((spec.n_agents,), np.dtype(np.bool_)),
    }


def info_fields(spec: TeamSpec, names: Iterable[str]) -> Layout:
    """Declare a field for each of these names in the env's `info`."""
    return {INFO + name: ((spec.n_agents,), np.dtype(np.float32)) for name in names}


def gathered(parts: Iterable[tuple[Any, Arrays]], count: int) -> Arrays:
    """Join the fields that parts of a batch of `count` envs gave. Each part comes with its positions."""
    fields: Arrays = {}
    for positions, part in parts:
        for name, values in part.items():
            if name not in fields:
                fields[name] = np.zeros((count, *values.shape[1:]), values.dtype)
            fields[name][positions] = values
    return fields
