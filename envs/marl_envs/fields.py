"""The fields that an env adds to each step: arrays with a value for each agent, declared once here.

A field has the same name in a `Step`, in a batch and in a dataset. What a step leaves out is zero.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from marl_envs.errors import InputError, nearest
from marl_envs.spec import Arrays, Layout, TeamSpec

INFO = "info/"  # and then a name in the env's `info`
CHARGE = "charge/"  # and then a name in `limits`
WRAPPED_REWARD = "wrapped_reward"  # in evaluation alone: the team's reward as wrappers have changed it


def own_fields(spec: TeamSpec) -> Layout:
    """Declare each agent's own reward, and whether its own time ran out while the others played on."""
    return {
        "own_reward": ((spec.n_agents,), np.dtype(np.float32)),
        "own_truncated": ((spec.n_agents,), np.dtype(np.bool_)),
    }


def info_fields(spec: TeamSpec, names: Iterable[str]) -> Layout:
    """Declare a field for each of these names in the env's `info`."""
    return {INFO + name: ((spec.n_agents,), np.dtype(np.float32)) for name in names}


def charge_fields(spec: TeamSpec, names: Iterable[str]) -> Layout:
    """Declare a field for each of these limits, with what a step counts against it."""
    return {CHARGE + name: ((spec.n_agents,), np.dtype(np.float32)) for name in names}


def check_reported(names: Iterable[str], fields: Collection[str], known: Iterable[str], where: str) -> None:
    """Refuse one of the `names` in `record_info` that is not among the `fields` found in `where`.

    `known` lists other numbers that were found there.
    """
    known = sorted(known)
    for name in names:
        if INFO + name not in fields:
            found = f" The numbers there are: {', '.join(known)}." if known else ""
            raise InputError(
                f"record_info: '{name}' was never in {where}.{nearest(name, known)}{found} "
                "Correct the name. If the number is rare, report it as 0 in the other steps."
            )


def completed(fields: Arrays, layout: Layout, count: int) -> Arrays:
    """Fill in zeros for `count` envs where `fields` lacks a field of `layout`, and cast the others."""
    return {
        name: fields[name].astype(dtype) if name in fields else np.zeros((count, *shape), dtype)
        for name, (shape, dtype) in layout.items()
    }


def gathered(parts: Iterable[tuple[Any, Arrays]], count: int) -> Arrays:
    """Merge the fields from shards of a batch of `count` envs. Each shard comes with its positions."""
    fields: Arrays = {}
    for positions, part in parts:
        for name, values in part.items():
            if name not in fields:
                fields[name] = np.zeros((count, *values.shape[1:]), values.dtype)
            fields[name][positions] = values
    return fields
