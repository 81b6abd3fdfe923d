"""MAVEN (Mahajan et al. 2019): QMIX whose team keeps to one of several ways to explore for a whole episode.

    marl-run sweep examples/maven.yaml --out runs/maven

A latent z is drawn for each episode, shared by the team, and selects the agents' last layer. A discriminator
must recover z from the steps played. Its loss reaches the agents through a softmax of their Q-values.
The paper learns a policy over z. Here training draws z uniformly, and evaluation takes the most valuable one.
"""

import keras
import numpy as np
import tensorflow as tf

from marl import ops
from marl.agents import EpsilonGreedy
from marl.learners import CoreName, QLearner, QMIXSettings
from marl.networks import MLP, Network, QHead, TeamNetwork

LATENTS = np.eye(8, dtype=np.float32)  # the values of z, one-hot


class Latent(EpsilonGreedy):
    acts_alone = False  # the team chooses z together

    def begin(self, rng):
        n = self.spec.n_agents
        return {"z": np.tile(rng.choice(LATENTS), (n, 1)), "_is_first": np.ones((n, 1), bool)}

    def advance(self, inputs, rng):
        z, is_first = inputs["z"], inputs["_is_first"]
        if self.training or not is_first.any():
            return {}
        scores = [self.run(inputs | {"z": np.broadcast_to(each, z.shape)})["scores"] for each in LATENTS]
        best = np.where(inputs["legal"], scores, -np.inf).max(axis=-1).sum(axis=-1).argmax(axis=0)  # [E]
        return {"z": np.where(is_first, LATENTS[best, None], z), "_is_first": np.zeros_like(is_first)}


class HeadForEachLatent(Network):
    agentwise = True

    def __init__(self, spec):
        super().__init__(spec)
        self.mlp = MLP(spec.config.widths, spec.config)

    def call(self, inputs):
        features = self.mlp(tf.concat([inputs.obs, inputs.extras["agent_id"]], axis=-1))
        return tf.concat([features * z[..., None] for z in tf.unstack(inputs.extras["z"], axis=-1)], axis=-1)


class MAVENSettings(QMIXSettings):
    core: CoreName = "none"
    mi_weight: float = 0.3  # of the discriminator's loss


class MAVEN(QLearner):
    settings = MAVENSettings
    actor = Latent

    @classmethod
    def agent_network(cls, config, team):
        return TeamNetwork(config, team, QHead(team), HeadForEachLatent)

    def extra_networks(self):
        layers = [keras.layers.Dense(64, activation="relu"), keras.layers.Dense(len(LATENTS))]
        return {"discriminator": keras.Sequential(layers)}

    def loss(self, batch):
        online = self.values(batch)
        policy = tf.nn.softmax(tf.where(online.legal, online.q, -1e9))  # [B, T + 1, N, A]
        seen = tf.concat(tf.unstack(tf.concat([batch["obs"], policy], axis=-1)[:, :-1], axis=2), axis=-1)
        guess = tf.nn.log_softmax(self.networks["discriminator"](seen))  # [B, T, Z], from each step
        z = batch["z"][:, :-1, 0]
        surprise = -tf.reduce_sum(z * guess, axis=-1, keepdims=True)

        of_trajectory = tf.argmax(tf.reduce_sum(guess * ops.real_steps(batch), axis=1), axis=-1)
        self.log("discriminator_accuracy", tf.gather(z, of_trajectory, axis=2, batch_dims=1))
        return super().loss(batch) + {"mi_loss": self.config.mi_weight * surprise}
