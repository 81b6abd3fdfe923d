"""The default network: dense layers and a recurrent core over each agent's own observation."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl.networks import GRU, LSTM, MLP, Lookup, Network, NetworkInputs, NetworkSpec


class Default(Network):
    """Follows the keys `layers`, `hidden_size`, `activation`, `layer_norm`, `core` and `core_layers`."""

    agentwise = True
    pools_entities = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        config = spec.config
        self.ids = np.eye(spec.n_agents, dtype=np.float32)[:, list(spec.members)]
        self.mlp = MLP(config.widths, config)
        recurrent = LSTM if config.core == "lstm" else GRU
        depth = 0 if config.core == "none" else config.core_layers
        self.cores = [recurrent(config.hidden_size) for _ in range(depth)]
        self.built = True

    def features(self, inputs: NetworkInputs, training: bool = False) -> tf.Tensor:
        """Embed the observation, the agent's id and the other extras."""
        parts = [inputs.obs]
        if "agent_id" in inputs.extras and len(self.spec.members) > 1:
            parts.append(Lookup(self.ids, inputs.agent))  # a one-hot id, which is never written out
        names = ("advice", "acting", "last_action", "last_reward", *self.spec.config.extras)
        parts += [inputs.extras[name] for name in names if name in inputs.extras]
        return self.mlp.over_parts(parts)

    def call(self, inputs: NetworkInputs) -> tf.Tensor:
        x = self.features(inputs)
        for core in self.cores:
            x = core(x, inputs)
        return x
