"""Choose a team's joint action by tree search, greedily or with exploration."""

from __future__ import annotations

from functools import partial

import numpy as np

from marl.agents import Actor, ActorSpec, JointActions, diverged, puct_search, softmax
from marl_envs.spec import Arrays


class TreeSearch(Actor):
    """Takes the most visited joint action and, of several, the one with the best return.

    To explore, it adds noise to the root's prior, draws from the visits, and applies ε on top. The joint
    actions' shares of the visits are recorded as `policy [E, J]`.
    """

    acts_alone = False

    def __init__(self, spec: ActorSpec) -> None:
        super().__init__(spec)
        self._joint = JointActions(spec.team)

    def records(self) -> dict[str, tuple[int, ...]]:
        return {"policy": (self._joint.size,)}

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        present = inputs["alive" if self.spec.team.turn_based else "acting"]
        visits, values = self._search(inputs | {"alive": present})
        policy = (visits / visits.sum(axis=1, keepdims=True)).astype(np.float32)
        best = np.where(visits == visits.max(axis=1, keepdims=True), values, -np.inf).argmax(axis=1)
        if not self.training:
            return {"actions": self._joint.actions[best], "policy": policy}
        temperature = self.explorer.at(self.explorer.settings.temperature, step)
        if temperature:
            logits = np.log(policy, out=np.full_like(policy, -np.inf), where=policy > 0)
            best = (logits + temperature * self.explorer.rng.gumbel(size=policy.shape)).argmax(axis=1)
        actions = self.explorer.epsilon_greedy(self._joint.actions[best], inputs["legal"], step)
        return {"actions": actions, "policy": policy}

    def _search(self, inputs: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Run the search, and return each joint action's visit count and mean return, both `[E, J]`."""
        model = self.model
        config = self.spec.config
        allowed = self._joint.legal(inputs["legal"])
        root = model.call(
            "initial_inference", {key: inputs[key] for key in model.layouts["initial_inference"]}
        )
        with np.errstate(invalid="ignore"):  # NaN is reported below
            prior = softmax(np.where(allowed, root["root_logits"], -np.inf))
            if self.training:  # Dirichlet noise over the allowed actions
                share = config.exploration.root_noise
                alpha = config.exploration.root_alpha
                draws = (self.explorer.rng.standard_gamma(alpha, prior.shape) + 1e-300) * allowed
                prior = (1 - share) * prior + share * draws / draws.sum(axis=1, keepdims=True)
            expand = partial(model.call, "recurrent_inference")
            found = puct_search(expand, root["root_hidden"], prior, allowed, config.search, config.gamma)
        if not (np.isfinite(prior).all() and np.isfinite(found.values).all()):
            raise diverged("the team")
        return found
