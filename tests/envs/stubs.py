"""Tiny envs, each with one trait that adapters and learners have to cope with.

Name one as `tests.envs.stubs:Name`. This file imports neither `marl` nor TensorFlow.
"""

import os
import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from marl_envs import BatchedEnv, Step, TeamSpec


def vector(size):
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


class Stub(ParallelEnv):
    """Agents see noise and the clock, are each paid 1 a step, and run out of time after `length` steps.

    An action outside its agent's space, or for an agent that is not live, is an AssertionError.
    """

    names = ("agent_0", "agent_1")
    sees = vector(2)
    does = spaces.Discrete(3)

    def __init__(self, length=5):
        self.metadata = {}
        self.possible_agents = list(self.names)
        self.length = length

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.t = 0
        self.start()
        self.agents = [agent for agent in self.names if self.present(agent)]
        return {a: self.observe(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents), f"{list(actions)} acted, but {self.agents} are live"
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action), f"{agent} cannot do {action!r}"
        self.last_actions = actions
        rewards = {agent: self.reward(agent, action) for agent, action in actions.items()}
        self.t += 1
        involved = [agent for agent in self.names if agent in actions or self.present(agent)]
        over = self.t >= self.length
        self.agents = [] if over else [agent for agent in involved if self.present(agent)]
        return (
            {agent: self.observe(agent) for agent in involved},
            {agent: rewards.get(agent, 0.0) for agent in involved},
            {agent: not self.present(agent) for agent in involved},
            dict.fromkeys(involved, over),
            {agent: self.info(agent) for agent in involved},
        )

    def start(self):
        pass

    def present(self, agent):
        return True

    def observe(self, agent):
        return np.array([self.rng.random(), self.t / self.length], np.float32)

    def reward(self, agent, action):
        return 1.0

    def info(self, agent):
        return {}


class Trio(Stub):
    """Three agents, each paid 1 for 5 steps."""

    names = ("agent_0", "agent_1", "agent_2")


class LeaverJoiner(Stub):
    """`leaver` terminates at step 2 with a reward of 10; `joiner` appears at step 3."""

    names = ("stayer", "leaver", "joiner")

    def present(self, agent):
        return {"stayer": True, "leaver": self.t < 2, "joiner": self.t >= 3}[agent]

    def reward(self, agent, action):
        return 10.0 if agent == "leaver" and self.t == 1 else 1.0


class Unlike(Stub):
    """Observation sizes 3 and 11, action counts 3 and 5. Each agent is paid for its last action."""

    names = ("speaker_0", "listener_0")

    def observation_space(self, agent):
        return vector(3 if agent == "speaker_0" else 11)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "speaker_0" else 5)

    def observe(self, agent):
        return np.ones(self.observation_space(agent).shape, np.float32)

    def reward(self, agent, action):
        return float(action == self.action_space(agent).n - 1)


class PaidByRival(Unlike):
    """Both agents are paid when the listener takes its last action."""

    def reward(self, agent, action):
        return float(self.last_actions["listener_0"] == 4)


class StateMarker(Stub):
    """A marker of 0 or 1 shows only in `state()`, and is what every agent is paid."""

    state_space = vector(2)

    def start(self):
        self.marker = float(self.rng.integers(2))

    def observe(self, agent):
        return np.array([1, self.t / self.length], np.float32)

    def reward(self, agent, action):
        return self.marker

    def state(self):
        return np.array([self.marker, self.t / self.length], np.float32)


class DictObs(Stub):
    """A Box, a Discrete cue to be copied and a uint8 image. The action after the cue is illegal."""

    def __init__(self, length=5, mask_in="observation"):
        super().__init__(length)
        self.mask_in = mask_in
        image = spaces.Box(0, 255, (12, 12, 3), np.uint8)
        mask = {"action_mask": spaces.MultiBinary(3)} if mask_in == "observation" else {}
        self.sees = spaces.Dict({"position": vector(2), "cue": spaces.Discrete(3), "camera": image, **mask})

    def start(self):
        self.cue = int(self.rng.integers(3))

    def observe(self, agent):
        camera = np.full((12, 12, 3), self.t % 256, np.uint8)
        camera[:, :, self.cue] = 255
        seen = {"position": super().observe(agent), "cue": self.cue, "camera": camera}
        return {**seen, **self._mask("observation")}

    def info(self, agent):
        return self._mask("info")

    def reward(self, agent, action):
        assert action != (self.cue + 1) % 3, "illegal action"
        return float(action == self.cue)

    def _mask(self, place):
        mask = (np.arange(3) != (self.cue + 1) % 3).astype(np.int8)
        return {"action_mask": mask} if place == self.mask_in else {}


class NoLegalAction(Stub):
    """The mask of `agent_1` is empty at step `at`."""

    def __init__(self, length=5, at=3):
        super().__init__(length)
        self.at = at

    def info(self, agent):
        return {"action_mask": np.full(3, agent != "agent_1" or self.t != self.at)}


class Faulty(Stub):
    """Goes wrong at step `at` of every episode after the first `after` of its copy."""

    def __init__(self, length=10, at=7, after=0):
        super().__init__(length)
        self.at, self.after, self.episodes = at, after, 0

    def start(self):
        self.episodes += 1

    def due(self, t):
        return t == self.at and self.episodes > self.after


class NanAtSeven(Faulty):
    """NaN in the `field` ("observation", "reward" or "state") of `agent_1`."""

    sees = spaces.Dict({"clock": vector(2), "speed": vector(2)})

    def __init__(self, length=10, at=7, after=0, field="observation"):
        super().__init__(length, at, after)
        self.field = field

    def observe(self, agent):
        speed = np.array([0, self._value("observation", agent, self.t)], np.float32)
        return {"clock": super().observe(agent), "speed": speed}

    def reward(self, agent, action):
        return self._value("reward", agent, self.t + 1)

    def state(self):
        return np.array([self._value("state", "agent_1", self.t)], np.float32)

    def _value(self, field, agent, t):
        return np.nan if field == self.field and agent == "agent_1" and self.due(t) else 1.0


class Raising(Faulty):
    def reward(self, agent, action):
        if self.due(self.t + 1):
            self.fail()
        return 1.0

    def fail(self):
        raise RuntimeError("the conveyor jammed")


class Dying(Raising):
    """Ends its process, so it is for workers only."""

    def fail(self):
        os._exit(3)


class Hanging(Raising):
    def fail(self):
        print("hanging", flush=True)
        time.sleep(60)


class Reporting(Stub):
    """Reports a win flag, and facts about the process that it runs in."""

    def info(self, agent):
        return {
            "won": self.t >= self.length,
            "rank": self.names.index(agent),
            "label": "text",
            "pid": os.getpid(),
            "tensorflow": "tensorflow" in sys.modules,
        }


class MultiDiscreteActions(Stub):
    """The best action is [2, 1], worth 1."""

    does = spaces.MultiDiscrete([3, 2])

    def reward(self, agent, action):
        return float(np.mean(action == [2, 1]))


class BoxActions(Stub):
    """The best action is [3, 3], worth 0."""

    does = spaces.Box(0, 4, (2,), np.float32)

    def reward(self, agent, action):
        return -float(np.abs(action - 3).mean())


class DictActions(Stub):
    """The best action has gear 2, both lights on and a throttle of 0.5, and is worth 2."""

    does = spaces.Dict(
        {
            "gear": spaces.Discrete(3, start=1),
            "lights": spaces.MultiBinary(2),
            "throttle": spaces.Box(-1, 1, (1,), np.float32),
        }
    )

    def reward(self, agent, action):
        return float((action["gear"] == 2) + action["lights"].mean() - abs(action["throttle"][0] - 0.5))


class Solo(Stub):
    """One agent with a masked Dict observation. It ends the task by playing 2."""

    names = ("pilot",)
    sees = spaces.Dict({"x": vector(2), "t": spaces.Discrete(9), "action_mask": spaces.MultiBinary(3)})

    def start(self):
        self.landed = False

    def present(self, agent):
        return not self.landed

    def observe(self, agent):
        return {"x": super().observe(agent), "t": self.t, "action_mask": np.array([1, self.t % 2, 1])}

    def reward(self, agent, action):
        self.landed = action == 2
        return float(action)


class SoloGymnasium(gymnasium.Env):
    """`Solo` as a Gymnasium env."""

    observation_space, action_space = Solo.sees, Solo.does

    def __init__(self, length=5):
        self.task = Solo(length)

    def reset(self, seed=None, options=None):
        return tuple(values["pilot"] for values in self.task.reset(seed))

    def step(self, action):
        return tuple(values["pilot"] for values in self.task.step({"pilot": action}))


class Turns(AECEnv):
    """Players take turns to copy a cue, which pays the mover 1. It ends after `length` moves."""

    def __init__(self, length=6, ending="terminations"):
        self.metadata = {}
        self.possible_agents = ["player_0", "player_1"]
        self.length, self.ending = length, ending

    def observation_space(self, agent):
        return spaces.Dict({"observation": spaces.Discrete(2), "action_mask": spaces.MultiBinary(3)})

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}
        self.t, self.cue, self.agent_selection = 0, int(self.rng.integers(2)), "player_0"

    def observe(self, agent):
        mask = np.array([1, 1, 0], np.int8) * (agent == self.agent_selection)
        return {"observation": self.cue, "action_mask": mask}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        assert action in (0, 1), "illegal action"
        self.rewards = {agent: float(agent == mover and action == self.cue) for agent in self.agents}
        self._cumulative_rewards[mover] = 0.0
        self._accumulate_rewards()
        self.t, self.cue = self.t + 1, int(self.rng.integers(2))
        self.agent_selection = self.agents[self.t % 2]
        if self.t >= self.length:
            setattr(self, self.ending, dict.fromkeys(self.agents, True))


class Skirmish:
    """SMAC's interface and habits. Unit 1 dies at step 2, and unit 0 wins by playing 3 at step 3."""

    def get_env_info(self):
        return {"n_agents": 2, "n_actions": 4, "obs_shape": 3, "state_shape": 5, "episode_limit": 5}

    def seed(self):
        return 0

    def reset(self):
        self.t = 0
        return self.get_obs(), self.get_state()

    def step(self, actions):
        for action, mask in zip(actions, self.get_avail_actions(), strict=True):
            assert type(action) is int
            assert mask[action], "illegal action"
        self.t += 1
        won = self.t == 3 and actions[0] == 3
        return 1.0 + 10 * won, won or self.t == 5, {"battle_won": won}

    def get_obs(self):
        return [np.full(3, self.t + 1.0), np.full(3, float(self.t < 2))]

    def get_state(self):
        return np.full(5, self.t, np.float32)

    def get_avail_actions(self):
        return [[0, 1, 1, 1], [0, 1, 1, 0] if self.t < 2 else [1, 0, 0, 0]]


class Counter(BatchedEnv):
    """A batched env with no spaces. Each agent is paid its action for `length` steps."""

    def __init__(self, num_envs, length=3):
        super().__init__(num_envs)
        self.spec = TeamSpec(agents=("a", "b"), obs_size=1, action_sizes=(3,))
        self.length, self.t = length, np.zeros(num_envs, int)

    def reset(self, rows, seeds):
        self.t[rows] = 0
        return self._observe(rows)

    def step(self, rows, actions):
        self.t[rows] += 1
        over = self.t[rows] >= self.length
        return Step(self._observe(rows), actions["actions"][..., 0].astype(np.float32), over, over)

    def _observe(self, rows):
        everyone = np.ones((len(rows), 2), bool)
        obs = (everyone * self.t[rows, None])[..., None].astype(np.float32)
        return {"obs": obs, "legal": np.ones((len(rows), 2, 3), bool), "alive": everyone, "acting": everyone}


WORLD = {}


class OneWorld(Stub):
    """Keeps its clock where every copy in the process shares it, as a simulator's bindings do."""

    t = property(lambda self: WORLD["t"], lambda self, value: WORLD.update(t=value))


class OneLicence(Stub):
    """Cannot be built while another copy is open in the process."""

    def __init__(self):
        super().__init__()
        if WORLD.setdefault("owner", self) is not self:
            raise RuntimeError("the simulator is already running")

    def close(self):
        del WORLD["owner"]


class RareWinner(Stub):
    """Reports `won`, and its `margin`, only in the episodes that it wins: about a quarter."""

    def start(self):
        self.wins = self.rng.random() < 0.25

    def info(self, agent):
        return {"won": True, "margin": 3} if self.wins else {}


class Largest(Stub):
    """Each of `n` agents sees `k` entities, and is paid 1 for targeting the one with the largest number."""

    def __init__(self, n=2, k=3, prefix="agent"):
        self.names = tuple(f"{prefix}_{i}" for i in range(n))
        super().__init__(length=2)
        entities = spaces.Box(0, 1, (k, 2))
        entities.first_action = 1
        self.sees, self.does = spaces.Dict(clock=vector(1), entities=entities), spaces.Discrete(k + 1)
        self.k, self.numbers = k, {}

    def observe(self, agent):
        self.numbers[agent] = self.rng.permutation(np.append(self.rng.uniform(0, 0.5, self.k - 1), 1))
        entities = np.column_stack([np.ones(self.k), self.numbers[agent]]).astype(np.float32)
        return {"clock": np.float32([self.t]), "entities": entities}

    def reward(self, agent, action):
        return float(action == 1 + self.numbers[agent].argmax())
