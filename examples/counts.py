"""Explore by visit counts: prefer the actions that are seldom tried, and reward the team for them.

The two bonuses follow OPIQ (Rashid et al. 2020), without its third, on the bootstrap.
Observations are counted by their SimHash (Tang et al. 2017).

    marl-run train --algo qmix --env games/two_step \\
        --set actor=examples/counts.py:Counting --set learner=examples/counts.py:Seeking
"""

import numpy as np
import tensorflow as tf

from marl.agents import Actor
from marl.learners import QLearner


class Counting(Actor):
    """Add `optimism / sqrt(1 + count)` to each action's value, then act ε-greedily."""

    def __init__(self, spec, optimism=1.0, bits=10):
        super().__init__(spec)
        self.optimism = optimism
        fixed = np.random.default_rng(0)  # so that a resumed run has the same hash
        self.planes = fixed.normal(size=(spec.team.obs_size, bits))
        self.counts = np.zeros((spec.n_agents, 2**bits, spec.n_actions), np.int64)

    def records(self):
        return super().records() | {"novelty": (self.spec.n_agents,)}

    def explore(self, scores, legal, rng):
        sides = self.inputs["obs"] @ self.planes > 0  # [E, N, bits]
        codes = sides @ 2 ** np.arange(sides.shape[-1])  # [E, N]
        agents = np.arange(self.spec.n_agents)
        bonus = (1 + self.counts[agents, codes]) ** -0.5  # [E, N, A]
        actions = super().explore(scores + self.optimism * bonus, legal, rng)
        branches = np.moveaxis(np.atleast_3d(actions), -1, 0)
        choices = np.ravel_multi_index(branches, self.spec.team.action_sizes)  # [E, N]
        acting = self.inputs["acting"]
        self.record("novelty", acting * (1 + self.counts[agents, codes, choices]) ** -0.5)
        np.add.at(self.counts, (agents, codes, choices), acting)  # `+=` would count two envs in one cell once
        return actions

    def state(self):
        return {"counts": self.counts}

    def restore(self, state):
        self.counts = state["counts"]


class Seeking(QLearner):
    """Add the novelty that `Counting` recorded to the reward."""

    def __init__(self, spec, weight=0.1):
        super().__init__(spec)
        self.weight = weight

    def reward(self, batch):
        self.log("novelty", batch["novelty"])  # [B, T, N]
        return super().reward(batch) + self.weight * tf.reduce_mean(batch["novelty"], -1, keepdims=True)
