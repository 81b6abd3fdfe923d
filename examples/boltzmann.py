"""Boltzmann exploration: draw each action in proportion to exp(Q / temperature).

marl-run train --algo qmix --env mpe/simple_spread --set actor=examples/boltzmann.py:Boltzmann
"""

import numpy as np

from marl.agents import Actor, ActorSpec


class Boltzmann(Actor):
    def __init__(self, spec: ActorSpec, temperature: float = 0.1) -> None:  # set by actor_args.temperature
        super().__init__(spec)
        self.temperature = temperature

    def records(self):
        return super().records() | {"log_prob": (self.spec.n_agents,)}

    def explore(self, scores, legal, rng):
        logits = np.where(legal, scores / self.temperature, -np.inf)  # [E, N, A]
        choices = (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)  # a draw from their softmax

        # Only a learner that corrects for the way of acting needs this, as PPO and Retrace do.
        chosen = np.take_along_axis(logits, choices[..., None], axis=-1)[..., 0]
        self.record("log_prob", chosen - np.logaddexp.reduce(logits, axis=-1))
        return choices
