"""The graphs that a network is given, and the moves between their nodes and their edges."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from marl.batch import Tensor
from marl.networks.groups import sizes


class GraphInputs(NamedTuple):
    """The graph that each agent observes, filled up to K nodes and E edges."""

    nodes: Tensor
    """`[..., N, K, F]`: each node's preprocessed features, and then a 1."""
    edges: Tensor
    """`[..., N, E, G]`: likewise for each edge."""
    senders: Tensor
    """`[..., N, E]`, int32: the node at which each edge starts. An absent edge has any index below K."""
    receivers: Tensor
    """`[..., N, E]`, int32: the node at which it ends."""
    node_mask: Tensor
    """`[..., N, K]`: 1.0 for a node, and 0.0 for padding."""
    edge_mask: Tensor
    """`[..., N, E]`: likewise for the edges, with their senders and receivers."""

    def at_senders(self, x: Tensor) -> Tensor:
        """Give each edge its sender's row of `x [..., N, K, H]`, as `[..., N, E, H]`."""
        return self._gathered(x, self.senders)

    def at_receivers(self, x: Tensor) -> Tensor:
        """Give each edge its receiver's row of `x [..., N, K, H]`, as `[..., N, E, H]`."""
        return self._gathered(x, self.receivers)

    def sum_at_nodes(self, x: Tensor) -> Tensor:
        """Sum `x [..., N, E, H]` over the edges that end at each node, to `[..., N, K, H]`."""
        rows = tf.reshape(x * self.edge_mask[..., None], [-1, x.shape[-1]])
        sums = tf.math.unsorted_segment_sum(rows, self._rows(self.receivers), tf.size(self.node_mask))
        return tf.reshape(sums, [*sizes(self.node_mask), x.shape[-1]])

    def mean_at_nodes(self, x: Tensor) -> Tensor:
        """Average as `sum_at_nodes` sums. A node at which no edge ends gets zeros."""
        degrees = self.sum_at_nodes(self.edge_mask[..., None])
        return self.sum_at_nodes(x) * (1 / tf.maximum(degrees, 1.0))

    def _gathered(self, x: Tensor, indices: Tensor) -> Tensor:
        rows = tf.gather(tf.reshape(x, [-1, x.shape[-1]]), self._rows(indices))
        return tf.reshape(rows, [*sizes(indices), x.shape[-1]])

    def _rows(self, indices: Tensor) -> Tensor:
        """Turn indices within each graph into a flat list of indices among the nodes of all graphs."""
        firsts = tf.range(0, tf.size(self.node_mask), sizes(self.node_mask)[-1])
        return tf.reshape(tf.reshape(indices, [-1, sizes(indices)[-1]]) + firsts[:, None], [-1])


def graph_inputs(nodes: Tensor, edges: Tensor, raw: list[Tensor]) -> GraphInputs:
    """Join preprocessed `nodes` and `edges` with what the `raw` nodes, edges and links say of their shape."""
    raw_nodes, raw_edges, links = raw
    node_mask = tf.sign(tf.reduce_max(tf.abs(raw_nodes), axis=-1))
    edge_mask = tf.sign(tf.reduce_max(tf.abs(raw_edges), axis=-1))
    # Absent edges are spread over the nodes, since a sum in ONNX costs as much as its fullest node for each.
    spread = tf.math.floormod(tf.range(sizes(edge_mask)[-1]), sizes(node_mask)[-1])
    senders, receivers = (
        tf.where(edge_mask > 0, x, spread) for x in tf.unstack(tf.cast(links, tf.int32), 2, -1)
    )
    return GraphInputs(nodes, edges, senders, receivers, node_mask, edge_mask)
