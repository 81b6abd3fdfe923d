"""Which agents share a network, and how the groups' tensors are taken apart and put together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl_envs import TeamSpec


class Groups:
    """The groups that the key `sharing` makes of a team.

    Attributes:
        of_agent: `[N]`, the number of each agent's group.
        members: The indices of each group's agents.
    """

    def __init__(self, spec: TeamSpec, sharing: str) -> None:
        n = spec.n_agents
        self.of_agent = np.array({"all": [0] * n, "groups": spec.groups, "none": range(n)}[sharing], np.int32)
        self.members = [np.flatnonzero(self.of_agent == g) for g in range(self.of_agent.max() + 1)]

    def take(self, x: Tensor, group: int) -> Tensor:
        """Select one group's agents `[R, n, ...]` from `x [R, N, ...]`."""
        return x if len(self.members) == 1 else tf.gather(x, self.members[group], axis=1)

    def take_all(self, arrays: Tensors, group: int) -> Tensors:
        """Select one group's agents from each of `arrays [R, N, ...]`."""
        return {key: self.take(x, group) for key, x in arrays.items()}

    def put(self, x: Tensor, own: Tensor, group: int) -> Tensor:
        """Replace one group's agents in `x [B, t, N, ...]` with `own [B, t, n, ...]`."""
        members = self.members[group]
        places = np.arange(len(self.of_agent))
        places[members] = len(places) + np.arange(len(members))
        return tf.gather(tf.concat([x, own], axis=2), places, axis=2)

    def map_rows(
        self, function: Callable[[Any, Tensors], Tensors], layers: Sequence[Any], rows: Tensors, agent: Tensor
    ) -> Tensors:
        """Call `function` with each group's layer and those of the `rows [R, ...]` that its agents have."""
        if len(layers) == 1:
            return function(layers[0], rows)
        group_of_row = tf.gather(self.of_agent, agent)
        results = []
        places = []
        for group, layer in enumerate(layers):
            own = tf.cast(tf.where(group_of_row == group)[:, 0], tf.int32)
            # Each layer also gets row 0, whose result is dropped: some kernels fail on an empty batch.
            picked = {key: tf.gather(x, tf.pad(own, [[1, 0]])) for key, x in rows.items()}
            results.append({key: x[1:] for key, x in function(layer, picked).items()})
            places.append(own)
        back = tf.argsort(tf.concat(places, 0))
        return {key: tf.gather(tf.concat([own[key] for own in results], 0), back) for key in results[0]}

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        """Join each group's `[R, n, ...]` into one `[R, N, ...]`, in the team's order."""
        if len(parts) == 1:
            return parts[0]
        return tf.gather(tf.concat(list(parts), axis=1), np.argsort(np.concatenate(self.members)), axis=1)


def merge_leading(x: Tensor) -> Tensor:
    """Reshape `[A, B, ...]` to `[A * B, ...]`."""
    return tf.reshape(x, [-1, *sizes(x)[2:]])


def split_leading(x: Tensor, like: Tensor) -> Tensor:
    """Reshape `[A * B, ...]` to `[A, B, ...]`, where `like` is `[A, B, ...]` too."""
    return tf.reshape(x, [-1, sizes(like)[1], *sizes(x)[1:]])


def sizes(x: Tensor) -> list[Tensor]:
    """Return the size of each axis: an integer where it is known while tracing, and otherwise a tensor."""
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]
