"""The algorithm `linear`: a stand-in for the tests in which learning is not the point.

It regresses the team's reward on each agent's observation and action. Its update is NumPy, so a run takes
a fraction of a second where tracing a real one takes several. Replay, the runners, checkpoints and exports
are the real ones, and its weights depend on every batch, learning rate and slot, as a test of resuming needs.
"""

from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from marl.agents import EpsilonGreedy
from marl.algorithms import ALGORITHMS
from marl.learners import Learner, ReplayQSettings
from marl.networks import AgentNetwork, Function, weights
from marl.runners import system
from marl.update.metrics import finite_metrics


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


class Linear(Learner):
    settings, actor, agent_network = ReplayQSettings, EpsilonGreedy, LinearNetwork


class NumPyUpdater:
    eager = False

    def __init__(self, learner):
        network = learner.spec.agent_network()
        self.learner, learner.networks = learner, {"agent": network}
        self._table, self._momentum = network.table, tf.Variable(tf.zeros_like(network.table))
        own = weights.named_variables(learner.networks)
        variables = weights.named_variables({"eval": own, "optimizer": self._momentum})
        self.state = SimpleNamespace(weights=own, variables=variables, backend=SimpleNamespace(name="numpy"))

    def update(self, batch, rates, progress):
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

    def start_from(self, arrays, source, whole=True):
        weights.load({k: v for k, v in self.state.weights.items() if whole or k in arrays}, arrays, source)


def install(patch):
    """Make the algorithm known in this process."""
    real = system.build_updater

    def build_updater(config, team):
        return (
            NumPyUpdater(system.build_learner(config, team))
            if config.algo == "linear"
            else real(config, team)
        )

    patch.setitem(ALGORITHMS, "linear", SimpleNamespace(learner=Linear, settings=ReplayQSettings, summary=""))
    patch.setattr(system, "build_updater", build_updater)
