"""Two faults as wrappers: noisy sensors, and an agent that drops out.

marl-run train --algo mappo --env fast/simple_spread \
    --set "wrappers=[examples/faults.py:Noisy, examples/faults.py:Dropped]" --set wrapper_args.Noisy.std=0.2
"""

import numpy as np

from marl_envs import Wrapper


class Noisy(Wrapper):
    """Adds Gaussian noise to what the agents observe. A zero stays, since it may mark an absent entity."""

    def __init__(self, env, std=0.1):
        super().__init__(env)
        self.std = std

    def observation(self, rows, observation):
        obs = observation["obs"]  # [R, N, D]
        obs += self.std * self.normal(rows, *obs.shape[1:]) * (obs != 0)
        return observation


class Dropped(Wrapper):
    """In a `share` of the episodes, takes one agent out from a random step on.

    The env then gets controls of 0 from that agent, and the choice `idle`, which must always be legal.
    """

    def __init__(self, env, share=0.5, idle=0):
        super().__init__(env)
        self.share = share
        self.idle = idle
        self.leaves_at = np.zeros((self.num_envs, self.spec.n_agents))

    def begin(self, rows):
        happens, who, when = self.uniform(rows, 3).T
        step = np.where(happens < self.share, when * (self.spec.max_episode_steps or 100), np.inf)
        self.leaves_at[rows] = np.inf
        self.leaves_at[rows, (who * self.spec.n_agents).astype(int)] = step

    def observation(self, rows, observation):
        observation["alive"] &= self.clock[rows, None] < self.leaves_at[rows]
        return observation

    def action(self, rows, actions):
        for key, array in actions.items():
            array[self.clock[rows, None] >= self.leaves_at[rows]] = self.idle if key == "actions" else 0
        return actions
