"""A dense layer's input as parts side by side, of which some are too repetitive to write out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from marl.batch import Tensor


class Lookup(NamedTuple):
    """Rows `[R, D]` that are few and repeat, such as the state for each agent: `table[indices]`."""

    table: Tensor
    indices: Tensor


class Joint(NamedTuple):
    """For each agent, all N agents' vectors side by side, with `own` in place of its vector in `team`.

    Both are `[..., N, U]`. Written out that is N × N × U numbers, which a dense layer does not need.
    """

    team: Tensor
    own: Tensor

    def written_out(self) -> Tensor:
        """Return `[..., N, N, U]`: the team's vectors for each agent."""
        n = self.team.shape[-2]
        own = tf.expand_dims(self.own, -3)
        if n == 1:
            return own
        return tf.where(tf.eye(n, dtype=tf.bool)[..., None], own, tf.expand_dims(self.team, -3))


Part = Any  # rows [R * N, D] as a tensor or a Lookup, or a Joint of [R, N, U]


def width_of(part: Part) -> int:
    if isinstance(part, Joint):
        return int(part.team.shape[1] * part.team.shape[2])
    return int((part.table if isinstance(part, Lookup) else part).shape[1])


def widths_to_write(parts: Sequence[Part]) -> list[int]:
    """List the widths of the parts that `side_by_side` would have to write out."""
    return [width_of(part) for part in parts if isinstance(part, Lookup | Joint)]


def side_by_side(parts: Sequence[Part]) -> Tensor:
    return tf.concat([_rows(part) for part in parts], axis=1)


def product_by_parts(parts: Sequence[Part], layer: Any) -> Tensor:
    """Apply the dense `layer` to `side_by_side(parts)`, without writing out a `Lookup` or a `Joint`."""
    total = layer.bias.value
    kernels = tf.split(layer.kernel.value, [width_of(part) for part in parts])
    for part, kernel in zip(parts, kernels, strict=True):
        if isinstance(part, Lookup):
            total = total + tf.gather(tf.matmul(part.table, kernel), part.indices)
        elif isinstance(part, Joint):
            total = total + _joint_product(part, kernel)
        else:
            total = total + tf.matmul(part, kernel)
    return total


def _rows(part: Part) -> Tensor:
    if isinstance(part, Joint):
        return tf.reshape(part.written_out(), [-1, width_of(part)])
    return tf.gather(*part) if isinstance(part, Lookup) else part


def _joint_product(part: Joint, kernel: Tensor) -> Tensor:
    """Multiply the team's vectors once, and then add what each agent's own vector changes."""
    units = kernel.shape[1]
    of_team = tf.matmul(tf.reshape(part.team, [-1, width_of(part)]), kernel)
    kernels = tf.reshape(kernel, [*part.team.shape[1:], units])
    changes = tf.einsum("rnu,nuh->rnh", part.own - part.team, kernels)
    return tf.reshape(of_team[:, None] + changes, [-1, units])
