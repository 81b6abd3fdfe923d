"""Choose a team's joint action by search, greedily or with exploration."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from marl.agents.exploration import Explorer
from marl.algorithms.muzero.config import SearchExploration, SearchSettings
from marl.algorithms.muzero.joint import JointActions
from marl.algorithms.muzero.search import Inference, search, softmax
from marl_envs import TeamSpec
from marl_envs.spec import Arrays


class Planner:
    """What a model needs, beside its `initial_inference`, to act by search.

    Attributes:
        always_present: Gives the names of the agents that were alive at every step of training.
    """

    def __init__(
        self,
        spec: TeamSpec,
        settings: SearchSettings,
        gamma: float,
        recurrent_inference: Inference,
        always_present: Callable[[], list[str]],
    ) -> None:
        self._joint, self._settings, self._gamma = JointActions(spec), settings, gamma
        self.recurrent_inference, self.always_present = recurrent_inference, always_present

    def plan(self, root: Arrays, legal: np.ndarray, explorer: Explorer | None = None) -> Arrays:
        """Search from the outputs of `initial_inference`, under the agents' masks `[R, N, A]`.

        Gives the joint actions' shares of the visits as `policy [R, J]`, their mean returns as `scores`,
        and the most visited as `actions [R, N, K]`. Of several, that is the one with the best return.
        """
        allowed = self._joint.legal(legal)
        with np.errstate(invalid="ignore"):  # the agent reports NaN by name
            prior = softmax(np.where(allowed, root["logits"], -np.inf))
            if isinstance(explorer, SearchExplorer):
                prior = explorer.perturbed(prior, allowed)
            visits, values = search(
                self.recurrent_inference, root["hidden"], prior, allowed, self._settings, self._gamma
            )
        best = np.where(visits == visits.max(axis=1, keepdims=True), values, -np.inf).argmax(axis=1)
        return {
            "policy": (visits / visits.sum(axis=1, keepdims=True)).astype(np.float32),
            "scores": np.where(np.isfinite(prior), values, np.nan),
            "actions": self._joint.actions[best],
        }


class SearchExplorer(Explorer):
    """Exploration for a search: noise on the root's prior, a draw from the visits, and ε on top.

    The shares of the visits are kept as `policy`, for the learner.
    """

    _settings: SearchExploration

    def __init__(self, spec: TeamSpec, *others: Any) -> None:
        super().__init__(spec, *others)
        self._joint = JointActions(spec)

    def perturbed(self, prior: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """`prior [R, J]` mixed with Dirichlet noise over the `allowed` actions."""
        draws = (self._rng.standard_gamma(self._settings.root_alpha, prior.shape) + 1e-300) * allowed
        share = self._settings.root_noise
        return np.asarray((1 - share) * prior + share * draws / draws.sum(axis=1, keepdims=True))

    def choose(self, rows: np.ndarray, outputs: Arrays, observation: Arrays, step: int) -> Arrays:
        policy = outputs["policy"]
        if temperature := self._at(self._settings.temperature, step):
            logits = np.log(policy, out=np.full_like(policy, -np.inf), where=policy > 0)
            drawn = (logits + temperature * self._rng.gumbel(size=policy.shape)).argmax(axis=1)
            outputs = {"actions": self._joint.actions[drawn]}
        return super().choose(rows, outputs, observation, step) | {"policy": policy}
