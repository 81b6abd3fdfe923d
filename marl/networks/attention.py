"""Attention over entities, after UPDeT (Hu et al. 2021) and HPN (Hao et al. 2023)."""

import keras
import tensorflow as tf

from marl import InputError
from marl.networks import Block, Core, EntityDense, Network, NetworkInputs, NetworkSpec, Pool, presence


class Attention(Network):
    """Each agent embeds the entities that it sees, and pools each list of them with several heads.

    An action that targets an entity is scored from that entity's embedding. No weight depends on the number
    or the order of the entities.

    Args:
        heads: How many weighted means are taken of each list.
    """

    needs_agent_id = False

    def __init__(self, spec: NetworkSpec, heads: int = 4) -> None:
        super().__init__(spec)
        config = spec.config
        self.lists = tuple(name for name, shape in spec.parts.items() if len(shape) == 2)
        if not self.lists or config.encoder or any(len(shape) > 2 for shape in spec.parts.values()):
            raise InputError(
                f"`network: {config.network}` reads vectors and lists of entities, with no image and no "
                "`encoder`, and needs at least one list. This env's observation has the shapes "
                f"{spec.parts}. A list is a float Box of shape (entities, features), or a Sequence."
            )
        width = config.hidden_size
        activation = config.activation
        self.embed = [EntityDense(width, activation) for _ in self.lists]
        self.relevance = [Pool(heads) for _ in self.lists]
        self.join = Block(config)
        self.core = Core(config)
        self.target_embed = [EntityDense(width, activation) for _ in spec.targets]
        self.target_context = [keras.layers.Dense(width, use_bias=False) for _ in spec.targets]
        self.built = True

    def call(self, inputs: NetworkInputs) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        own = [x for name, x in sorted(inputs.parts.items()) if name not in self.lists]
        own += [x for _, x in sorted(inputs.extras.items())]
        embedded = {}
        pooled = []
        for name, embed, pool in zip(self.lists, self.embed, self.relevance, strict=True):
            entities = inputs.parts[name]  # [..., N, K, F]
            embedded[name] = self.relate(name, embed(entities, beside=own), inputs)  # [..., N, K, H]
            means, weights = pool(embedded[name], presence(entities))
            self.show(f"attention/{name}", weights)  # [..., N, heads, K]
            pooled.append(means)
        hidden = self.core(self.join(tf.concat([*own, *pooled], axis=-1)), inputs)
        targets = {
            name: embed(embedded[name], shift=context(hidden))
            for name, embed, context in zip(
                self.spec.targets, self.target_embed, self.target_context, strict=True
            )
        }
        return hidden, targets

    def relate(self, name: str, embedded: tf.Tensor, inputs: NetworkInputs) -> tf.Tensor:
        """Let the `embedded [..., N, K, H]` entities of a list inform each other. Here they do not."""
        return embedded
