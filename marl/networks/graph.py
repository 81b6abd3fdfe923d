"""Message passing over the graphs that an agent observes, after Battaglia et al. 2018.

h_i ← h_i + MLP(h_i, the mean over the edges j → i of MLP(h_j, h_i, e_ji))
"""

import tensorflow as tf

from marl import InputError
from marl.networks import MLP, Attention, NetworkInputs, NetworkSpec


class Graph(Attention):
    """Passes messages along the edges, and then treats the nodes as `attention` treats a list of entities.

    So the nodes are pooled for the agent's features, and an action that targets a node is scored from that
    node. No weight depends on the number or the order of the nodes and edges.

    Args:
        rounds: How often messages are passed. A node hears of those that are up to so many edges away.
        heads: How many weighted means are taken of the nodes.
    """

    def __init__(self, spec: NetworkSpec, rounds: int = 2, heads: int = 4) -> None:
        if not spec.graphs:
            raise InputError(
                "`network: graph` needs a Graph that all the agents observe, and this env's observation has "
                f"the shapes {spec.parts}. For lists of entities without edges, use `network: attention`."
            )
        if not isinstance(rounds, int) or rounds < 1:
            raise InputError(f"network_args.rounds must be a whole number of at least 1, not {rounds!r}.")
        super().__init__(spec, heads)
        config = spec.config
        self.messages = [[MLP([config.hidden_size], config) for _ in range(rounds)] for _ in spec.graphs]
        self.updates = [[MLP([config.hidden_size], config) for _ in range(rounds)] for _ in spec.graphs]

    def relate(self, name: str, embedded: tf.Tensor, inputs: NetworkInputs) -> tf.Tensor:
        if name not in inputs.graphs:
            return embedded
        graph = inputs.graphs[name]
        index = self.spec.graphs.index(name)
        nodes = embedded  # [..., N, K, H]
        for message, update in zip(self.messages[index], self.updates[index], strict=True):
            ends = [graph.at_senders(nodes), graph.at_receivers(nodes)]  # [..., N, E, H] each
            heard = graph.mean_at_nodes(message(tf.concat([*ends, graph.edges], axis=-1)))
            nodes += update(tf.concat([nodes, heard], axis=-1))
        return nodes
