"""The Multi-Agent Transformer (Wen et al. 2022): PPO with a network that decodes the team's action."""

from __future__ import annotations

import keras
import tensorflow as tf

from marl.agents import Decoding
from marl.learners import PolicySettings, PPOLearner
from marl.learners.settings.ppo import MATSettings
from marl.networks import (
    MLP,
    AgentNetwork,
    AutoregressiveNetwork,
    AutoregressiveTeam,
    NetworkInputs,
    NetworkSpec,
    PolicyHead,
    masked_softmax,
)
from marl.ops import Tensor
from marl_envs import TeamSpec


class Attend(keras.layers.Layer):
    """One head of attention over the agents, added to its input, and then a dense layer added to that."""

    def __init__(self, config: MATSettings) -> None:
        super().__init__()
        self.query = keras.layers.Dense(config.hidden_size)
        self.key_value = keras.layers.Dense(2 * config.hidden_size)
        self.mix = MLP([config.hidden_size], config)
        self.built = True

    def call(self, x: Tensor, keys_and_values: Tensor, visible: Tensor) -> Tensor:
        """Let `x [..., n, H]` read what `key_value` made of N sources, where `visible [..., n, N]` is 1."""
        key, value = tf.split(keys_and_values, 2, axis=-1)
        logits = tf.matmul(self.query(x), key, transpose_b=True) * x.shape[-1] ** -0.5
        x += masked_softmax(logits, visible) @ value
        return x + self.mix(x)


class Transformer(AutoregressiveNetwork):
    """An encoder attends over all observations. A decoder scores an agent given the earlier ones' actions."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        config = spec.config
        self.embed_obs = MLP([config.hidden_size], config)
        self.encoder = [Attend(config) for _ in range(config.blocks)]
        self.embed_action = MLP([config.hidden_size], config)
        self.decoder = [Attend(config) for _ in range(config.blocks)]
        self.built = True

    def call(self, inputs: NetworkInputs) -> Tensor:
        names = ("agent_id", "acting", "last_action", "last_reward", *self.spec.config.extras)
        extras = [inputs.extras[name] for name in names if name in inputs.extras]
        x = self.embed_obs(tf.concat([inputs.obs, *extras], axis=-1))
        for block in self.encoder:
            x = block(x, block.key_value(x), inputs.alive[:, None])
        return x

    def message(self, encoded: Tensor, actions: Tensor) -> list[Tensor]:
        x = self.embed_action(actions) + encoded  # what each agent did, beside what it saw
        return [block.key_value(x) for block in self.decoder]

    def decode(self, encoded: Tensor, messages: list[Tensor], visible: Tensor) -> Tensor:
        x = encoded
        for block, keys_and_values in zip(self.decoder, messages, strict=True):
            x = block(x, keys_and_values, visible)
        return x


class MATLearner(PPOLearner):
    """Trains the transformer by PPO's loss. The critic is a head on the encoder."""

    settings = MATSettings
    actor = Decoding

    @classmethod
    def agent_network(cls, config: PolicySettings, team: TeamSpec) -> AgentNetwork:
        return AutoregressiveTeam(config, team, PolicyHead(team, "all", config.initial_std), Transformer)
