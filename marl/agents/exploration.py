"""Turn a network's scores into exploring actions. All of an agent's randomness is here, in NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from marl.config.schedule import Schedule
from marl.config.sections import Epsilon, Exploration
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Explorer:
    """Exploration for Q-values: in each branch, a uniformly random legal action with chance ε."""

    epsilon_power = 1.0  # set for each of several actors

    def __init__(
        self,
        spec: TeamSpec,
        epsilon: Epsilon,
        settings: Exploration,
        num_envs: int,
        total_steps: int,
        rng: np.random.Generator,
    ) -> None:
        self._spec, self._total, self._rng = spec, total_steps, rng
        ends = np.cumsum(spec.action_sizes, dtype=int)
        self._branches = [slice(end - size, end) for end, size in zip(ends, spec.action_sizes, strict=True)]
        self._epsilon, self._settings = epsilon, settings
        self._named = [(p, settings.parts[p.name]) for p in spec.parts if p.name in settings.parts]
        self._drift = np.zeros((num_envs, spec.n_agents, spec.n_controls))

    def choose(self, rows: np.ndarray, outputs: Arrays, observation: Arrays, step: int) -> Arrays:
        draws = np.where(observation["legal"], self._rng.random(observation["legal"].shape), -1.0)
        random = np.stack([draws[..., branch].argmax(-1) for branch in self._branches], axis=-1)
        explore = self._rng.random(random.shape) < self._epsilons(step)
        return {"actions": np.where(explore, random, outputs["actions"]).astype(np.int32)}

    def reset(self, rows: np.ndarray) -> None:
        self._drift[rows] = 0

    def state(self) -> dict[str, Any]:
        return {"rng": self._rng.bit_generator.state, "drift": self._drift}

    def restore(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state, self._drift = state["rng"], state["drift"].copy()

    def _at(self, schedule: Schedule, step: int) -> float:
        return schedule.at(step, self._total)

    def _epsilons(self, step: int) -> np.ndarray:
        """`[N, K]`."""
        values = np.full((self._spec.n_agents, len(self._branches)), self._at(self._epsilon, step))
        for part, own in self._named:
            if part.array == "actions" and own.epsilon:
                values[part.agent, part.start : part.stop] = self._at(own.epsilon, step)
        return values**self.epsilon_power


class Sampler(Explorer):
    """Exploration for a stochastic policy: a draw from it, with ε and action noise on top.

    The policy's own parameters are kept as `logits`, and the chance of what was done, exploration
    included, as `log_prob`. So a learner can correct for the difference.
    """

    def choose(self, rows: np.ndarray, outputs: Arrays, observation: Arrays, step: int) -> Arrays:
        scores = outputs["scores"].astype(np.float64)
        chosen: Arrays = {"logits": outputs["scores"]}
        log_prob = np.zeros(scores.shape[:2])
        if self._branches:
            chosen["actions"], log_prob = self._discrete(scores, observation["legal"], step)
        if self._spec.n_controls:
            chosen["controls"], more = self._continuous(
                rows, scores[..., sum(self._spec.action_sizes) :], step
            )
            log_prob += more
        return chosen | {"log_prob": log_prob.astype(np.float32)}

    def _discrete(self, scores: np.ndarray, legal: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        epsilons = self._epsilons(step)
        actions = np.empty((*scores.shape[:2], len(self._branches)), np.int32)
        log_prob = np.zeros(scores.shape[:2])
        for k, branch in enumerate(self._branches):
            allowed, epsilon = legal[..., branch], epsilons[:, k, None]
            logits = np.where(allowed, scores[..., branch], -np.inf)
            chances = np.exp(logits - logits.max(-1, keepdims=True))
            chances *= (1 - epsilon) / chances.sum(-1, keepdims=True)
            if epsilon.any():
                chances += allowed * (epsilon / allowed.sum(-1, keepdims=True))
            # The first of independent exponential clocks to ring; one with rate 0 never does.
            actions[..., k] = (chances / (self._rng.standard_exponential(chances.shape) + 1e-300)).argmax(-1)
            log_prob += np.log(np.take_along_axis(chances, actions[..., k, None], -1)[..., 0])
        return actions, log_prob

    def _continuous(self, rows: np.ndarray, scores: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        mean, log_std = np.split(scores, 2, axis=-1)
        sigma, kept = self._noise(step)
        drift, own_std = kept * self._drift[rows], np.exp(log_std)
        self._drift[rows] = drift + sigma * self._rng.standard_normal(mean.shape)
        controls = mean + own_std * self._rng.standard_normal(mean.shape) + self._drift[rows]
        used = np.arange(mean.shape[-1]) < np.array(self._spec.control_sizes)[:, None]
        std = np.hypot(own_std, sigma)
        log_density = -0.5 * np.square((controls - mean - drift) / std) - np.log(std) - _LOG_ROOT_TWO_PI
        return (controls * used).astype(np.float32), (log_density * used).sum(-1)

    def _noise(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """For each control `[N, C]`: the size of new noise, and the share of the last noise that stays."""
        sigma, kept = np.empty((2, *self._drift.shape[1:]))
        places: list[tuple[Any, Any]] = [(..., self._settings.noise)]
        places += [
            ((p.agent, slice(p.start, p.stop)), own.noise) for p, own in self._named if p.array == "controls"
        ]
        for place, noise in places:
            if noise:
                sigma[place], kept[place] = (
                    self._at(noise, step),
                    1 - noise.theta if noise.kind == "ou" else 0,
                )
        return sigma, kept
