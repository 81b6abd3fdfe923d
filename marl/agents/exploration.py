"""All the randomness of acting, in NumPy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from marl.batch import used_controls
from marl_envs import TeamSpec

if TYPE_CHECKING:
    from marl.config.schedule import Schedule
    from marl.config.sections import Epsilon, Exploration

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Explorer:
    """The random numbers and the schedules with which an actor explores.

    Args:
        total_steps: The length of a schedule that states none.
        epsilon_power: The power to which ε is raised, so that several actors explore differently.
    """

    def __init__(
        self,
        spec: TeamSpec,
        epsilon: Epsilon,
        settings: Exploration,
        num_envs: int,
        total_steps: int,
        rng: np.random.Generator,
        epsilon_power: float = 1.0,
    ) -> None:
        self.settings: Any = settings  # an algorithm may extend them
        self.rng = rng
        self._spec = spec
        self._epsilon = epsilon
        self._total = total_steps
        self._power = epsilon_power
        ends = np.cumsum(spec.action_sizes, dtype=int)
        self._branches = [slice(end - size, end) for end, size in zip(ends, spec.action_sizes, strict=True)]
        self._in_branch = np.eye(len(ends), dtype=np.float32).repeat(spec.action_sizes, axis=0)  # [A, K]
        self._named = [(p, settings.parts[p.name]) for p in spec.parts if p.name in settings.parts]
        self._own_epsilons = [
            (p, own.epsilon) for p, own in self._named if p.array == "actions" and own.epsilon
        ]
        # The schedules' latest values, and the epsilons that were laid out from them.
        self._latest_epsilons: tuple[list[float], np.ndarray] = ([], np.zeros(0))
        self._drift = np.zeros((num_envs, spec.n_agents, spec.n_controls))
        self._used = used_controls(spec)

    def epsilon_greedy(self, actions: np.ndarray, legal: np.ndarray, step: int) -> np.ndarray:
        """Replace each of `actions [E, N, K]` by a uniformly random legal one with probability ε."""
        draws = np.where(legal, self.rng.random(legal.shape), -1.0)
        random = np.empty(actions.shape, np.int32)
        for k, branch in enumerate(self._branches):
            random[..., k] = draws[..., branch].argmax(-1)
        explore = self.rng.random(random.shape) < self._epsilons(step)
        return np.where(explore, random, actions).astype(np.int32, copy=False)

    def epsilon_greedy_log_prob(
        self, actions: np.ndarray, greedy: np.ndarray, legal: np.ndarray, step: int
    ) -> np.ndarray:
        """Compute the log-probability `[E, N]` that `epsilon_greedy` turns `greedy` into `actions`."""
        epsilons = self._epsilons(step)
        choices = (legal.reshape(-1, legal.shape[-1]) @ self._in_branch).reshape(actions.shape)
        probs = (1 - epsilons) * (actions == greedy) + epsilons / np.maximum(choices, 1)
        return np.log(probs).sum(-1).astype(np.float32)

    def reset(self, envs: np.ndarray) -> None:
        self._drift[envs] = 0

    def state(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state, "drift": self._drift}

    def restore(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self._drift = state["drift"].copy()

    def progress(self, step: int) -> float:
        """Return the share of the run that is done at `step`. A trained policy's run has no steps left."""
        return min(step / self._total, 1.0) if self._total > 1 else 1.0

    def epsilon(self, step: int) -> float:
        """Return ε for the actions that have no schedule of their own."""
        return float(self.at(self._epsilon, step) ** self._power)

    def at(self, schedule: Schedule, step: int) -> float:
        return schedule.at(step, self._total)

    def _epsilons(self, step: int) -> np.ndarray:
        """Return ε `[N, K]` for each agent and branch."""
        values = [self.at(self._epsilon, step)] + [self.at(own, step) for _, own in self._own_epsilons]
        if self._latest_epsilons[0] != values:
            self._latest_epsilons = (values, self._laid_out(*values))
        return self._latest_epsilons[1]

    def _laid_out(self, usual: float, *own: float) -> np.ndarray:
        epsilons = np.full((self._spec.n_agents, len(self._branches)), usual)
        for (part, _), value in zip(self._own_epsilons, own, strict=True):
            epsilons[part.agent, part.start : part.stop] = value
        return epsilons**self._power

    def categorical(self, scores: np.ndarray, legal: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Sample actions `[E, N, K]` from each branch's softmax, mixed with a uniform choice by ε.

        Their log-probability `[E, N]` is returned too.
        """
        epsilons = self._epsilons(step)
        actions = np.empty((*scores.shape[:2], len(self._branches)), np.int32)
        log_prob = np.zeros(scores.shape[:2])
        for k, branch in enumerate(self._branches):
            allowed = legal[..., branch]
            epsilon = epsilons[:, k, None]
            logits = np.where(allowed, scores[..., branch], -np.inf)
            probs = np.exp(logits - logits.max(-1, keepdims=True))
            probs *= (1 - epsilon) / probs.sum(-1, keepdims=True)
            if epsilon.any():
                probs += allowed * (epsilon / allowed.sum(-1, keepdims=True))
            # The first of independent exponential clocks to ring; one with rate 0 never does.
            first = (probs / (self.rng.standard_exponential(probs.shape) + 1e-300)).argmax(-1)
            actions[..., k] = first
            starts = np.arange(0, probs.size, probs.shape[-1]).reshape(first.shape)
            log_prob += np.log(probs.take(starts + first))
        return actions, log_prob

    def gaussian(self, envs: np.ndarray, scores: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Sample controls `[E, N, C]` from a Gaussian policy, and add action noise.

        Their log-density `[E, N]` is returned too.
        """
        mean, log_std = np.split(scores, 2, axis=-1)
        sigma, kept = self._noise(step)
        drift = kept * self._drift[envs]
        own_std = np.exp(log_std)
        self._drift[envs] = drift + sigma * self.rng.standard_normal(mean.shape)
        controls = mean + own_std * self.rng.standard_normal(mean.shape) + self._drift[envs]
        std = np.hypot(own_std, sigma)
        log_density = -0.5 * np.square((controls - mean - drift) / std) - np.log(std) - _LOG_ROOT_TWO_PI
        return (controls * self._used).astype(np.float32), (log_density * self._used).sum(-1)

    def squashed(self, envs: np.ndarray, scores: np.ndarray, step: int, stochastic: bool) -> np.ndarray:
        """Return controls `[E, N, C]`: tanh of the mean (of a sample if `stochastic`), plus action noise."""
        mean, log_std = np.split(scores, 2, axis=-1)
        controls = np.tanh(mean + stochastic * np.exp(log_std) * self.rng.standard_normal(mean.shape))
        sigma, kept = self._noise(step)
        self._drift[envs] = kept * self._drift[envs] + sigma * self.rng.standard_normal(mean.shape)
        return (np.clip(controls + self._drift[envs], -1, 1) * self._used).astype(np.float32)

    def _noise(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the scale of new noise, and the share of the last noise that persists, each `[N, C]`."""
        sigma, kept = np.empty((2, *self._drift.shape[1:]))
        places: list[tuple[Any, Any]] = [(..., self.settings.noise)]
        places += [
            ((p.agent, slice(p.start, p.stop)), own.noise) for p, own in self._named if p.array == "controls"
        ]
        for place, noise in places:
            if noise:
                sigma[place] = self.at(noise, step)
                kept[place] = 1 - noise.theta if noise.kind == "ou" else 0
        return sigma, kept
