"""How a team whose actions are decoded together explores."""

from __future__ import annotations

import numpy as np

from marl.agents.exploration import Explorer
from marl.agents.scored import EpsilonGreedy
from marl_envs.spec import Arrays


class Decoding(EpsilonGreedy):
    """An agent's policy depends on what the earlier ones drew, so the model draws, with noise from here."""

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        if self.explorer:
            rng, team = self.explorer.rng, (len(envs), self.spec.n_agents)
            for_choices = rng.gumbel(size=(*team, sum(self.spec.action_sizes)))
            for_controls = rng.standard_normal((*team, self.spec.n_controls))
            inputs = inputs | {"noise": np.concatenate([for_choices, for_controls], -1, dtype=np.float32)}
        return super().select(envs, inputs, step)

    def explore(self, explorer: Explorer, envs: np.ndarray, known: Arrays, step: int) -> Arrays:
        return {"logits": known["scores"]}
