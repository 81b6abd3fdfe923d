"""Watches a team's arrays in random play, for mistakes that show in rewards, scales and images."""

from __future__ import annotations

import math

import numpy as np

from marl_envs.adapters.sides import pick_a_side
from marl_envs.batched import BatchedEnv, Step
from marl_envs.check.report import Report
from marl_envs.codec.native import stem
from marl_envs.feeds import feed_of
from marl_envs.spec import Arrays

_LARGE_IMAGE_PIXELS = 128 * 128
_RAW_UNITS = 50.0  # networks start out made for inputs of about 1
_SMALLEST_GRID = 5
_OPPOSED = -0.8  # the correlation between two sides' returns
_FEWEST_EPISODES = 10  # that such a correlation is taken from


class Observer(BatchedEnv):
    """Wraps `inner`, a batch of one env, and keeps statistics of its rewards and observations.

    Attributes:
        masked_steps: The number of steps after which some action was illegal.
    """

    def __init__(self, inner: BatchedEnv) -> None:
        super().__init__(inner.num_envs)
        self._inner = inner
        self.spec = inner.spec
        self.masked_steps = 0
        self._rewarded_steps = 0
        self._copied_steps = 0
        self._zero_sum_steps = 0
        self._local_steps = 0
        self._black_images = {f"obs_image{i}": image for i, image in enumerate(self.spec.obs_images)}
        self._largest = {
            "obs": np.zeros((self.spec.n_agents, self.spec.obs_size)),
            "state": np.zeros(self.spec.state_size),
        }
        self._returns: list[np.ndarray] = []  # each episode's, by agent

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start an episode from `seeds [1]`; return its first observation `[1, ...]`."""
        self._returns.append(np.zeros(self.spec.n_agents))
        return self._inner.reset(rows, seeds)

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the env with `actions [1, ...]`."""
        step = self._inner.step(rows, actions)
        self._returns[-1] += step.rewards[0]
        rewards = step.rewards[0] if step.paid is None else step.rewards[0][step.paid[0]]
        if rewards.any():
            self._rewarded_steps += 1
            self._copied_steps += len(rewards) > 1 and bool((rewards == rewards[0]).all())
            self._local_steps += bool((rewards != rewards[0]).any())
            self._zero_sum_steps += bool(abs(rewards.sum()) < 1e-6 * abs(rewards).max())
        self.masked_steps += not step.observation.get("legal", np.True_).all()
        self._black_images = {k: v for k, v in self._black_images.items() if not step.observation[k].any()}
        for key, largest in self._largest.items():
            if largest.size:
                np.fmax(largest, abs(step.observation[key][0]), out=largest)
        return step

    def check_rewards(self, report: Report) -> None:
        """Add to `report` a warning about rewards that never come, or that may be copies of one."""
        if not self._rewarded_steps:
            remedy = (
                "Unless rewards are meant to be sparse, check that step() gives them by the agents' names."
            )
            report.warn("Random play never earned a reward other than 0.", remedy)
        elif report.team_reward == "sum" and self._copied_steps == self._rewarded_steps:
            n = self.spec.n_agents
            report.warn(
                "All agents always get the same reward. The check cannot tell whether each gets a share of "
                "the team's reward, or a copy of it.",
                "For shares, keep team_reward at sum. For copies, set it to mean, since their sum is "
                f"{n} times the team's reward.",
            )
        report.local_rewards = self._local_steps > self._rewarded_steps / 2

    def check_sides(self, report: Report) -> None:
        """Add to `report` a warning if what some agents gain, the others lose."""
        zero_sum = 0 < self._rewarded_steps == self._zero_sum_steps
        if zero_sum or self._have_opposed_returns():
            what = "What some agents gain, others lose, but all are trained as one team."
            report.warn(what, pick_a_side(self.spec.agents))

    def check_units(self, report: Report) -> None:
        """Add to `report` a warning about inputs that are far larger than 1."""
        obs = self._largest["obs"]
        state = self._largest["state"]
        found = []
        if obs.max(initial=0) > _RAW_UNITS and not feed_of(self.spec):  # a feed's ids are not magnitudes
            agent, column = np.unravel_index(obs.argmax(), obs.shape)
            own = [part for part in self.spec.parts if part.array == "obs" and part.agent == agent]
            name, start = next(((p.name, p.start) for p in own if p.start <= column < p.stop), ("obs", 0))
            found.append(f"entry {column - start} of '{name}' reaches {obs.max():,.0f}")
        if state.max(initial=0) > _RAW_UNITS:
            found.append(f"entry {state.argmax()} of the state reaches {state.max():,.0f}")
        if found:
            report.warn(
                f"Inputs seem to be in raw units: {', and '.join(found)}.",
                "Networks learn from values near 1. By default obs.standardise sees to that: leave it on.",
            )

    def check_images(self, report: Report) -> None:
        """Add to `report` warnings about images that are black or large, and grids that could be images."""
        for image in self._black_images.values():
            remedy = "Check that the env draws it. Some envs draw only with env_args.render_mode=rgb_array."
            report.warn(f"The image '{image.name}' was always black.", remedy)
        for image in self.spec.obs_images:
            if math.prod(image.shape[:2]) > _LARGE_IMAGE_PIXELS:
                size = " x ".join(map(str, image.shape))
                what = f"The image '{image.name}' is {size}, which makes replay large and training slow."
                report.warn(what, "Set resize to [84, 84], and perhaps greyscale.")
        shapes = {part.name: part.shape for part in self.spec.parts if len(part.shape) == 3}
        for name, shape in shapes.items():
            if sorted(shape)[1] >= _SMALLEST_GRID:
                what = (
                    f"'{name}' has the shape {shape} of a grid, but is read as {math.prod(shape):,} columns."
                )
                report.warn(what, f"For a convolutional network, and smaller replay, set images to {name}.")

    def _have_opposed_returns(self) -> bool:
        """Tell whether the returns of one group of agents, such as `red`, fall as the others' rise."""
        returns = np.array(self._returns)
        stems = np.array([stem(agent) for agent in self.spec.agents])
        for name in set(stems) if len(returns) >= _FEWEST_EPISODES else ():
            own = returns[:, stems == name].sum(axis=1)
            others = returns[:, stems != name].sum(axis=1)
            if min(own.std(), others.std()) > 1e-9 and np.corrcoef(own, others)[0, 1] < _OPPOSED:
                return True
        return False
