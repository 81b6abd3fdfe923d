"""Ways to act with a network that scores each agent's actions: ε-greedy, and drawing from a policy."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from marl.agents import Actor
from marl_envs.spec import Arrays


class EpsilonGreedy(Actor):
    """Takes the action with the best Q-value or, with probability ε, a random legal one.

    It records the `log_prob` of what was done, unless a subclass explores in another way.
    """

    scores_combinations = True

    def records(self) -> dict[str, tuple[int, ...]]:
        return {"log_prob": (self.spec.n_agents,)} if type(self).explore is EpsilonGreedy.explore else {}

    def explore(self, scores: np.ndarray, legal: Any, rng: np.random.Generator) -> Any:
        best = self.greedy["actions"]
        if scores is not self.scores:  # a subclass was given copies, which it may have changed
            best, legal = self._by_branch(scores, legal)
        actions = self.explorer.epsilon_greedy(best, legal, self.step)
        if "log_prob" in self.recorded:
            self.record("log_prob", self.explorer.epsilon_greedy_log_prob(actions, best, legal, self.step))
        return actions[..., 0] if actions.shape[-1] == 1 else actions

    def _by_branch(self, scores: np.ndarray, legal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn the combinations' scores and mask into each branch's best choice and mask."""
        sizes = self.spec.team.action_sizes
        best = np.unravel_index(np.where(legal, scores, -np.inf).argmax(axis=-1), sizes)
        grid = legal.reshape(*legal.shape[:2], *sizes)
        axes = range(2, grid.ndim)
        masks = [grid.any(axis=tuple(other for other in axes if other != axis)) for axis in axes]
        return np.stack(best, -1), np.concatenate(masks, -1)


class Sampling(Actor):
    """Draws from a stochastic policy, with ε and action noise on top. Its greedy action is the mode.

    It records the policy's own parameters as `logits`, and as `log_prob` the probability of what was done,
    exploration included. So a learner can correct for the difference.
    """

    def records(self) -> dict[str, tuple[int, ...]]:
        team = self.spec.team
        width = sum(team.action_sizes) + 2 * team.n_controls
        return {"log_prob": (team.n_agents,), "logits": (team.n_agents, width)}

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        chosen = super().select(envs, inputs, step)
        return chosen | {"logits": self.scores} if self.training else chosen

    def explore(self, scores: np.ndarray, legal: Any, rng: np.random.Generator) -> Any:
        scores = scores.astype(np.float64)
        choices = sum(self.spec.team.action_sizes)
        chosen = {}
        log_prob = np.zeros(scores.shape[:2])
        if choices:
            actions, log_prob = self.explorer.categorical(scores, legal, self.step)
            chosen["actions"] = actions[..., 0] if actions.shape[-1] == 1 else actions
        if self.spec.team.n_controls:
            chosen["controls"], log_density = self.explorer.gaussian(
                self.envs, scores[..., choices:], self.step
            )
            log_prob += log_density
        self.record("log_prob", log_prob)
        return chosen if "controls" in chosen else chosen["actions"]


class Decoding(Actor):
    """Passes noise to an autoregressive model, which samples each agent's action given the earlier ones."""

    acts_alone = False

    def records(self) -> dict[str, tuple[int, ...]]:
        team = self.spec.team
        return {"logits": (team.n_agents, sum(team.action_sizes) + 2 * team.n_controls)}

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        if self.training:
            team = self.spec.team
            for_choices = self.explorer.rng.gumbel(size=(len(envs), team.n_agents, sum(team.action_sizes)))
            for_controls = self.explorer.rng.standard_normal((len(envs), team.n_agents, team.n_controls))
            inputs = inputs | {"noise": np.concatenate([for_choices, for_controls], -1, dtype=np.float32)}
        chosen = self.run(inputs)
        self.scores = chosen.pop("scores")
        return chosen | {"logits": self.scores} if self.training else chosen


class Noisy(Actor):
    """Draws choices from their softmax, and adds action noise to squashed controls, which stay within ±1."""

    stochastic: ClassVar[bool] = False

    def explore(self, scores: np.ndarray, legal: Any, rng: np.random.Generator) -> Any:
        scores = scores.astype(np.float64)
        choices = sum(self.spec.team.action_sizes)
        chosen = {}
        if choices:
            actions, _ = self.explorer.categorical(scores, legal, self.step)
            chosen["actions"] = actions[..., 0] if actions.shape[-1] == 1 else actions
        if self.spec.team.n_controls:
            means = scores[..., choices:]
            chosen["controls"] = self.explorer.squashed(self.envs, means, self.step, self.stochastic)
        return chosen if "controls" in chosen else chosen["actions"]


class Stochastic(Noisy):
    """Also draws the controls from the policy's own Gaussian."""

    stochastic = True
