"""How an off-policy actor explores."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from marl.agents.exploration import Explorer
from marl.agents.scored import EpsilonGreedy
from marl_envs.spec import Arrays


class Noisy(EpsilonGreedy):
    """Draws choices from their softmax, and adds action noise to the controls. Those stay within ±1."""

    stochastic: ClassVar[bool] = False

    def explore(self, explorer: Explorer, envs: np.ndarray, known: Arrays, step: int) -> Arrays:
        scores, choices = known["scores"].astype(np.float64), sum(self.spec.action_sizes)
        chosen = {}
        if choices:
            chosen["actions"], _ = explorer.categorical(scores, known["legal"], step)
        if self.spec.n_controls:
            chosen["controls"] = explorer.squashed(envs, scores[..., choices:], step, self.stochastic)
        return chosen


class Stochastic(Noisy):
    """Also draws the controls from the policy's own Gaussian."""

    stochastic = True
