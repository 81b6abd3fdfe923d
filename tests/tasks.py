"""Tiny tasks with known optima."""

import gymnasium
import numpy as np
from gymnasium import spaces

from marl_envs import BatchedEnv, Step, TeamSpec


class Tiny(BatchedEnv):
    """A cue is drawn for each episode. Subclasses say what is seen and paid."""

    agents, length, cues = ("a", "b"), 3, 3

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.spec = TeamSpec(
            agents=self.agents,
            obs_size=self.cues + 1,
            action_sizes=(self.cues,),
            max_episode_steps=self.length,
        )
        self.cue, self.t = np.zeros((2, num_envs), int)

    def reset(self, rows, seeds):
        self.cue[rows], self.t[rows] = seeds % self.cues, 0
        return self.observe(rows)

    def step(self, rows, actions):
        rewards = self.pay(rows, actions["actions"][..., 0]).astype(float)
        self.t[rows] += 1
        return Step(self.observe(rows), rewards, self.t[rows] == self.length, np.zeros(len(rows), bool))

    def observe(self, rows):
        n = len(self.agents)
        seen = np.column_stack(
            [np.eye(self.cues)[self.cue[rows]] * self.shown(rows)[:, None], self.t[rows] / self.length]
        )
        present = np.ones((len(rows), n), bool)
        return {
            "obs": seen[:, None].repeat(n, 1).astype(np.float32),
            "legal": np.ones((len(rows), n, self.cues), bool),
            "alive": present,
            "acting": present,
        }

    def shown(self, rows):
        return np.ones(len(rows))


class Copy(Tiny):
    """Each agent sees a cue of its own, and is paid 1 a step to copy it. At best that is 6, at random 2."""

    @staticmethod
    def best_play(cue):
        """An episode's observations, each with its best action."""
        best = {"a": cue, "b": (cue + 1) % 3}
        return [
            ({name: np.float32([*np.eye(3)[i], t / 3]) for name, i in best.items()}, best) for t in range(3)
        ]

    def observe(self, rows):
        seen = super().observe(rows)
        seen["obs"][:, 1, : self.cues] = np.roll(seen["obs"][:, 1, : self.cues], 1, axis=-1)
        return seen

    def pay(self, rows, actions):
        return actions == (self.cue[rows, None] + np.arange(2)) % self.cues


class Recall(Tiny):
    """The cue shows on step 1, and repeating it on step 4 pays 1. Without memory, half the time."""

    agents, length, cues = ("a",), 4, 2

    def shown(self, rows):
        return self.t[rows] == 0

    def pay(self, rows, actions):
        return (actions == self.cue[rows, None]) & (self.t[rows, None] == self.length - 1)


def feed_space(largest=6, history=1, candidates=4, fields=(), **others):
    shapes = {"user": (1,), "candidates": (candidates, *fields)}
    shapes |= dict.fromkeys(("clicked", "skipped"), (history, *fields))
    return spaces.Dict(
        {key: spaces.Box(0, largest, shape, np.int64) for key, shape in shapes.items()} | others
    )


class Pick(gymnasium.Env):
    """A feed. User 1, 2 or 3 pays 2 a step for item 4, 5 or 6. At best that is 6, at random 2."""

    observation_space, action_space = feed_space(), spaces.Discrete(4)

    @classmethod
    def best_play(cls, cue):
        env = cls()
        seen = [env.reset(seed=cue)[0], *(env.step(env.best)[0] for _ in range(2))]
        return [(each, each["candidates"].tolist().index(cue + 4)) for each in seen]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.seen = 0, {"user": [1 + seed % 3], "clicked": [0], "skipped": [0]}
        return self.see(), {}

    def step(self, action):
        item = self.seen["candidates"][action]
        assert item, "padding was chosen"
        clicked = action == self.best
        self.t += 1
        self.seen["clicked" if clicked else "skipped"] = [item]
        return self.see(), 2.0 * clicked, self.t == 3, False, {}

    def see(self):
        self.seen["candidates"] = self.np_random.permutation([0, 4, 5, 6]).tolist()
        self.best = self.seen["candidates"].index(self.seen["user"][0] + 3)
        return {key: np.array(ids) for key, ids in self.seen.items()}


class Chain(gymnasium.Env):
    """A, then B, then the end, which pays 1."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        self.at = 0
        return self.at, {}

    def step(self, action):
        self.at += 1
        return self.at, float(self.at == 2), self.at == 2, False, {}


class Uneven(gymnasium.Env):
    """Noise, for a number of steps between 1 and `longest` that the seed picks."""

    observation_space, action_space = spaces.Box(-9, 9, (3,)), spaces.Discrete(3)

    def __init__(self, longest=9):
        self.longest = longest

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(1, self.longest + 1)
        return self.see(), {}

    def step(self, action):
        self.left -= 1
        return self.see(), float(action), bool(self.left == 0 and action), bool(self.left == 0), {}

    def see(self):
        return self.np_random.uniform(0, 4, 3).astype(np.float32)


class Aim(Tiny):
    """Each agent is paid 1 a step to bring its control within 0.25 of its cue's. At best that is 6."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.spec = TeamSpec(agents=self.agents, obs_size=4, control_sizes=(1, 1), max_episode_steps=3)

    @staticmethod
    def best_play(cue):
        seen = [dict.fromkeys("ab", np.float32([*np.eye(3)[cue], t / 3])) for t in range(3)]
        return [(each, {"a": (cue - 1) / 2, "b": (1 - cue) / 2}) for each in seen]

    def observe(self, rows):
        return {key: array for key, array in super().observe(rows).items() if key != "legal"}

    def step(self, rows, actions):
        errors = np.abs(actions["controls"][..., 0] - (self.cue[rows, None] - 1) * [0.5, -0.5])
        self.t[rows] += 1
        rewards = np.minimum(1.25 - errors, 1.0, dtype=float)
        return Step(self.observe(rows), rewards, self.t[rows] == self.length, np.zeros(len(rows), bool))


class Once(BatchedEnv):
    """One step with nothing to see. `pay` maps the team's actions or controls `[R, N]` to its reward."""

    def __init__(self, num_envs, pay, choices=0):
        super().__init__(num_envs)
        kind = {"action_sizes": (choices,)} if choices else {"control_sizes": (1, 1)}
        self.spec, self.pay = TeamSpec(agents=("a", "b"), obs_size=1, max_episode_steps=1, **kind), pay

    def reset(self, rows, seeds=None):
        layout = self.spec.observation_layout()
        return {key: np.ones((len(rows), *shape), dtype) for key, (shape, dtype) in layout.items()}

    def step(self, rows, actions):
        (chosen,), ended = actions.values(), np.ones(len(rows), bool)
        return Step(self.reset(rows), np.tile(self.pay(chosen[..., 0])[:, None] / 2, 2), ended, ~ended)


class Peak(Once):
    """The reward is −(x − 0.2)² − (y + 0.1)²."""

    def __init__(self, num_envs):
        super().__init__(num_envs, lambda controls: -np.square(controls - [0.2, -0.1]).sum(axis=1))


class Differ(Once):
    """Two agents who see the same are paid 1 for choosing differently."""

    def __init__(self, num_envs):
        super().__init__(num_envs, lambda actions: 1.0 * (actions[:, 0] != actions[:, 1]), choices=2)


class Diagonal(Once):
    """Agreeing on the first, second or third action pays 5, 10 or 20, and differing costs 20."""

    def __init__(self, num_envs):
        payoffs = np.where(np.eye(3), [5.0, 10.0, 20.0], -20.0)
        super().__init__(num_envs, lambda actions: payoffs[actions[:, 0], actions[:, 1]], choices=3)


class Ridge(Once):
    """A bowl around 0, and a narrow ridge along x = y > 0 that rises to 2.8 (Peng et al. 2021)."""

    def __init__(self, num_envs):
        super().__init__(num_envs, self.height)

    @staticmethod
    def height(controls):
        x, y = np.clip(controls, -1, 1).T
        gap = np.abs(x - y)
        ridge = (x > 0) * (y > 0) * (gap < 0.01) * (x + y + np.maximum(0.1, 1e-5 / (gap + 1e-5)))
        return ridge - 0.1 * (x**2 + y**2)


class Follow(BatchedEnv):
    """Each of two agents sees three fresh readings a step, and its best control is linear in them.

    A step pays an agent 1 less its error, so 25 steps pay the team at most 50. Then the episode
    terminates, which neither the spec nor a reading foretells.
    """

    slopes, length = np.float32([[0.5, -0.3, 0], [0, 0.4, 0.4]]), 25

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.spec = TeamSpec(agents=("a", "b"), obs_size=3, control_sizes=(1, 1))
        self.readings = np.zeros((num_envs, self.length + 1, 2, 3), np.float32)
        self.t = np.zeros(num_envs, int)

    def reset(self, rows, seeds):
        self.readings[rows] = [
            np.random.default_rng(s).uniform(-1, 1, self.readings.shape[1:]) for s in seeds
        ]
        self.t[rows] = 0
        return self.observe(rows)

    def step(self, rows, actions):
        best = (self.observe(rows)["obs"] * self.slopes).sum(axis=-1)
        rewards = 1 - np.abs(actions["controls"][..., 0] - best, dtype=float)
        self.t[rows] += 1
        return Step(self.observe(rows), rewards, self.t[rows] == self.length, np.zeros(len(rows), bool))

    def observe(self, rows):
        present = np.ones((len(rows), 2), bool)
        return {"obs": self.readings[rows, self.t[rows]], "alive": present, "acting": present}
