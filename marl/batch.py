"""The one padded layout of all experience.

A batch maps names to arrays with B rows. A row is a stretch of one episode, T steps with padding:

    [B, T + 1, ...]  what was observed: `obs`, `state`, images, `legal`, `alive`, `acting`, and
                     `last_actions`, `last_controls` and `last_reward`, which led to that observation
    [B, T, ...]      what was done: `actions`, `controls`, `reward`, `terminated`, `truncated`, the
                     agent's extras, `mask` (true for real steps, which come first) and, once
                     sampled, `weight` (0 for steps that only warm a memory or complete a target)
    [B, ...]         `memory`, the recurrent state at the row's start, and `importance`

A row whose last step is neither terminated nor truncated was cut, and its episode goes on.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from marl_envs import TeamSpec
from marl_envs.spec import Arrays, Layout

Tensor = Any  # TensorFlow's own types are too loose to check against
Tensors = dict[str, Tensor]

ROW_KEYS = ("memory", "importance")
_OBSERVED = ("obs", "state", "legal", "alive", "acting", "last_")


def is_observed(key: str) -> bool:
    """Whether an array has T + 1 steps."""
    return key.startswith(_OBSERVED)


def history_layout(spec: TeamSpec) -> Layout:
    """What an agent knows of the step before. `last_actions` is -1 where it did not act."""
    return {f"last_{key}": entry for key, entry in spec.action_layout().items()} | {
        "last_reward": ((), np.dtype(np.float32))
    }


def step_layout(spec: TeamSpec) -> Layout:
    """Shape and dtype of each array that has a time axis, for one step of one row."""
    flags: Layout = dict.fromkeys(("terminated", "truncated", "mask"), ((), np.dtype(np.bool_)))
    reward: Layout = {"reward": ((), np.dtype(np.float32))}
    return spec.observation_layout() | history_layout(spec) | spec.action_layout() | reward | flags


def step_bytes(spec: TeamSpec) -> int:
    """The size of one stored step."""
    return sum(int(np.prod(shape)) * dtype.itemsize for shape, dtype in step_layout(spec).values())


def lengths(batch: Arrays) -> np.ndarray:
    """The number of real steps in each row."""
    return np.asarray(batch["mask"].sum(axis=1))


def trim(batch: Tensors, steps: Any) -> Tensors:
    """The first `steps` steps of each row, for arrays or tensors."""
    return {k: v if k in ROW_KEYS else v[:, : steps + int(is_observed(k))] for k, v in batch.items()}


def attach(batch: Tensors, samples: Mapping[str, Tensors]) -> Tensors:
    """A batch that carries others, of any sizes, under keys such as `name/obs`."""
    return batch | {f"{name}/{key}": value for name, rows in samples.items() for key, value in rows.items()}


def detach(batch: Tensors) -> tuple[Tensors, dict[str, Tensors]]:
    """The batch's own arrays, and the batches that it carries."""
    parts: dict[str, Tensors] = {}
    for path, value in batch.items():
        name, _, key = path.rpartition("/")
        parts.setdefault(name, {})[key] = value
    return parts.pop(""), parts


def blank(like: Arrays, rows: int, steps: int) -> Arrays:
    """A batch of nothing but padding, with the arrays of `like`."""
    return {
        key: np.zeros(
            (rows, *array.shape[1:])
            if key in ROW_KEYS
            else (rows, steps + is_observed(key), *array.shape[2:]),
            array.dtype,
        )
        for key, array in like.items()
    }


def paste(into: Arrays, start: int, batch: Arrays) -> None:
    """Write `batch` over the rows of `into` from `start` on."""
    for key, array in batch.items():
        rows = into[key][start : start + len(array)]
        (rows if key in ROW_KEYS else rows[:, : array.shape[1]])[...] = array


def join(batches: Sequence[Arrays]) -> Arrays:
    """The rows of several batches, padded to the longest."""
    if len(batches) == 1:
        return batches[0]
    shapes = np.array([batch["mask"].shape for batch in batches])
    joined = blank(batches[0], shapes[:, 0].sum(), shapes[:, 1].max())
    for start, batch in zip(np.cumsum(shapes[:, 0]) - shapes[:, 0], batches, strict=True):
        paste(joined, start, batch)
    return joined
