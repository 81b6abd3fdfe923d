"""The algorithm `linear`: a stand-in for the tests in which learning is not the point.

It regresses the team's reward on each agent's observation and action. Its update is NumPy, so a run takes
a fraction of a second where tracing a real one takes several. Replay, the runners, checkpoints and exports
are the real ones, and its weights depend on every batch, learning rate and slot, as a test of resuming needs.
"""

from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from marl.agents.scored import EpsilonGreedy
from marl.algorithms.recipe import Recipe, discrete_only
from marl.config.q import QConfig
from marl.learners.updating.metrics import finite_metrics
from marl.networks import weights
from marl.networks.base import AgentNetwork, Function
from marl.runners.system import System


class LinearNetwork(AgentNetwork):
    about, meanings = "One row for each agent.", {}

    def __init__(self, config, spec):
        super().__init__(spec)
        shape = (spec.obs_size + 1, sum(spec.action_sizes))
        self.table = tf.Variable(np.random.default_rng(config.seed).normal(0, 0.1, shape).astype(np.float32))

    def functions(self):
        layout = self.spec.observation_layout()
        inputs = {key: (layout[key][0][1:], layout[key][1]) for key in ("obs", "legal")}
        return {"step": Function(self.step, inputs)}

    def step(self, inputs):
        outputs = {"scores": tf.matmul(inputs["obs"], self.table[1:]) + self.table[0]}
        return outputs | self.decide(inputs, outputs)

    def decide(self, inputs, outputs):
        return {
            "actions": tf.argmax(tf.where(inputs["legal"], outputs["scores"], -1e9), 1, tf.int32)[:, None]
        }


class NumPyUpdater:
    backend, eager = SimpleNamespace(name="numpy"), False

    def __init__(self, network):
        self.learner = SimpleNamespace(networks={"agent": network})
        self._table, self._momentum = network.table, tf.Variable(tf.zeros_like(network.table))
        self.weights = weights.named_variables(self.learner.networks)
        self.variables = weights.named_variables({"eval": self.weights, "optimizer": self._momentum})

    def update(self, batch, rates):
        table, momentum, errors = self._table.numpy(), self._momentum.numpy(), []
        for rate, part in zip(rates, np.split(np.arange(len(batch["mask"])), len(rates)), strict=True):
            seen = np.insert(batch["obs"][part, :-1], 0, 1, axis=-1)
            taken = np.eye(table.shape[1], dtype=np.float32)[batch["actions"][part, ..., 0]]
            weight = (batch["weight"][part] * batch["importance"][part, None])[..., None]
            error = weight * (((seen @ table) * taken).sum(-1) - batch["reward"][part, :, None])
            gradient = np.einsum("btnd,btna,btn->da", seen, taken, error) / weight.sum()
            momentum = 0.5 * momentum + gradient
            table = table - np.float32(100 * rate) * momentum
            errors.append(np.abs(error).mean(axis=(1, 2)))
        self._table.assign(table)
        self._momentum.assign(momentum)
        metrics = {"loss": np.square(error).mean(), "grad_norm": np.linalg.norm(gradient)}
        return finite_metrics(metrics), np.concatenate(errors)

    def observe(self, experience):
        pass

    def set_progress(self, progress):
        pass

    def sync_target(self):
        pass


def build(recipe, config, spec, folder):
    trained, explore = LinearNetwork(config, spec), LinearNetwork(config, spec)
    return System(NumPyUpdater(trained), explore, EpsilonGreedy, recipe.buffer(config, spec, folder))


class LinearRecipe(Recipe):
    build = build


RECIPE = LinearRecipe(
    "A stand-in", QConfig, "", f"{__name__}:LinearNetwork", EpsilonGreedy, why_unfit=discrete_only
)
