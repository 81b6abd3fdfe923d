"""The one padded layout of all experience.

A batch maps names to arrays that hold B sequences. A sequence is a stretch of one episode: T steps, of
which the real ones come first. One whose last step is neither terminated nor truncated was cut, and its
episode goes on.

Each array is a field. A `Layout` declares the fields' names, shapes and dtypes: `step_layout` those of every
run, `marl_envs.fields` those that an env adds, and an actor's `begin` and `records` its own. A field's name
gives its time axis. `OBSERVED` and `PER_SEQUENCE` list the exceptions. Any other field is `[B, T, ...]`:

    actions, controls       what the agents did
    reward                  the team's
    terminated, truncated   how an episode ended
    mask                    true for real steps
    weight                  once sampled: 0 for steps that only warm a hidden state or complete a target
    any other               what the env or the actor declared, and what a learner has prepared
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from marl_envs import TeamSpec
from marl_envs.fields import info_fields, own_fields
from marl_envs.spec import Arrays, Layout

Tensor = Any  # TensorFlow's own types are too loose to check against
Tensors = dict[str, Tensor]

EXTRA = "extras__"  # and then the name of an array that an actor keeps, which a network gets as an extra
# [B, T + 1, ...]: what was observed, and the action and the reward that led to it.
OBSERVED = {
    "obs",
    "state",
    "legal",
    "alive",
    "acting",
    "advice",
    "neighbours",
    "last_actions",
    "last_controls",
    "last_reward",
    EXTRA,
}
# [B, ...]: the hidden state at the sequence's start, the weight from prioritised replay, the sequence's
# place in its minibatch, and the step of its episode at which it begins.
PER_SEQUENCE = {"memory", "importance", "index", "start_step"}
# What the built-in actors record of the policy that acted. A run on a dataset gets none of it.
OF_THE_POLICY = {"log_prob", "logits", "policy"}
Value = TypeVar("Value")


class Batch(dict[str, Any]):
    """A batch inside an update. It caches the networks' outputs, so that hooks can share a forward pass.

    `batch | more` is a new batch, which has kept nothing.
    """

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        super().__init__(arrays)
        self.kept: dict[Hashable, Any] = {}

    def __missing__(self, key: str) -> Any:
        """Find an array that the actor keeps, by the name that its `begin` gave it."""
        if f"{EXTRA}{key}" not in self:
            raise KeyError(key)
        return self[EXTRA + key]

    def __or__(self, other: Any) -> Batch:  # type: ignore[override]
        return Batch({**self, **other})


def once(batch: Tensors, name: Hashable, compute: Callable[[], Value]) -> Value:
    """Return `compute()`, cached under `name` if `batch` is a `Batch`."""
    kept: dict[Hashable, Value] = batch.kept if isinstance(batch, Batch) else {}
    if name not in kept:
        kept[name] = compute()
    return kept[name]


def presence_key(spec: TeamSpec) -> str:
    """Name the array that tells a network who is there. A served policy cannot tell a break from a death."""
    return "alive" if spec.turn_based else "acting"


def kind_of(key: str) -> str:
    """Return a field's declared name. Images, such as `obs_image0`, count as `obs` or `state`."""
    return EXTRA if key.startswith(EXTRA) else key.partition("_image")[0]


def select(arrays: Mapping[str, Any], *kinds: str) -> dict[str, Any]:
    """Select the entries of these kinds, in the order that `arrays` has them."""
    return {key: value for key, value in arrays.items() if kind_of(key) in kinds}


def is_observed(key: str) -> bool:
    """Tell whether a field has T + 1 steps."""
    return kind_of(key) in OBSERVED


def history_layout(spec: TeamSpec) -> Layout:
    """Declare the previous action and reward. `last_actions` is -1 where an agent did not act."""
    return {f"last_{key}": entry for key, entry in spec.action_layout().items()} | {
        "last_reward": ((), np.dtype(np.float32))
    }


def step_layout(spec: TeamSpec) -> Layout:
    """Declare the fields of every run that have a time axis, for one step of one sequence."""
    flags: Layout = dict.fromkeys(("terminated", "truncated", "mask"), ((), np.dtype(np.bool_)))
    reward: Layout = {"reward": ((), np.dtype(np.float32))}
    return spec.observation_layout() | history_layout(spec) | spec.action_layout() | reward | flags


def extra_fields(spec: TeamSpec, widths: Mapping[str, int]) -> Layout:
    """Declare the arrays `[N, k]` that an actor keeps for the network, given each one's k."""
    return {EXTRA + name: ((spec.n_agents, k), np.dtype(np.float32)) for name, k in widths.items()}


def env_fields(spec: TeamSpec, own_reward: bool, record_info: Iterable[str]) -> Layout:
    """Declare the env's fields that a run with these settings keeps."""
    return (own_fields(spec) if own_reward else {}) | info_fields(spec, record_info)


def step_bytes(spec: TeamSpec, fields: Layout | None = None) -> int:
    """Return the size of one stored step, with these `fields` beside those of every run."""
    layout = step_layout(spec) | (fields or {})
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout.values())


def used_controls(spec: TeamSpec) -> np.ndarray:
    """Return a mask `[N, C]` with 1 for each control that an agent has."""
    return (np.arange(spec.n_controls) < np.array(spec.control_sizes)[:, None]).astype(np.float32)


def lengths(batch: Arrays) -> np.ndarray:
    """Count the real steps in each sequence."""
    return np.asarray(batch["mask"].sum(axis=1))


def trim(batch: Tensors, steps: Any) -> Tensors:
    """Cut each sequence to its first `steps` steps. It takes arrays or tensors."""
    return {k: v if k in PER_SEQUENCE else v[:, : steps + int(is_observed(k))] for k, v in batch.items()}


def attach(batch: Tensors, samples: Mapping[str, Tensors]) -> Tensors:
    """Return `batch` with other batches, of any sizes, added under keys such as `name:obs`."""
    return batch | {f"{name}:{key}": value for name, own in samples.items() for key, value in own.items()}


def detach(batch: Tensors) -> tuple[Tensors, dict[str, Tensors]]:
    """Undo `attach`: return the batch's own arrays, and the attached batches by name."""
    parts: dict[str, Tensors] = {}
    for path, value in batch.items():
        name = path.partition("/")[0].rpartition(":")[0]  # after a slash comes a name of the user's
        parts.setdefault(name, Batch({}))[path.removeprefix(f"{name}:")] = value
    return parts.pop(""), parts


def blank(like: Arrays, size: int, steps: int) -> Arrays:
    """Allocate a batch of `size` sequences that are all padding, with the fields of `like`."""
    return {
        key: np.zeros(
            (size, *array.shape[1:])
            if key in PER_SEQUENCE
            else (size, steps + is_observed(key), *array.shape[2:]),
            array.dtype,
        )
        for key, array in like.items()
    }


def paste(into: Arrays, start: int, batch: Arrays) -> None:
    """Write `batch` over the sequences of `into` from `start` on."""
    for key, array in batch.items():
        place = into[key][start : start + len(array)]
        if key not in PER_SEQUENCE:
            place = place[:, : array.shape[1]]
        place[...] = array


def join(batches: Sequence[Arrays]) -> Arrays:
    """Concatenate batches, padded to the longest. A field that one of them lacks is zero there."""
    if len(batches) == 1:
        return batches[0]
    shapes = np.array([batch["mask"].shape for batch in batches])
    like = {key: array for batch in batches for key, array in batch.items()}
    joined = blank(like, shapes[:, 0].sum(), shapes[:, 1].max())
    for start, batch in zip(np.cumsum(shapes[:, 0]) - shapes[:, 0], batches, strict=True):
        paste(joined, start, batch)
    return joined
