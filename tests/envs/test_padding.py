"""Tasks of unlike size in one batch of envs."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

import marl_envs
from marl_envs import InputError, TeamSpec, random_actions
from marl_envs.config import EnvConfig
from marl_envs.padding import Padding, Unpaddable, padded_spec
from marl_envs.team import open_env

MAPS = ({"map": "3m"}, {"map": "3s_vs_5z"}, {"map": "2s3z"})


def entities(count, first_action):
    space = Box(-9, 9, (count, 2))
    space.first_action = first_action
    return space


class Clinic(ParallelEnv):
    """Actions wait, target the foes, target the hurt, or flee. Targeting the marked one of the hurt pays."""

    metadata = {}

    def __init__(self, medics=1, guards=1, foes=1, hurt=2):
        self.possible_agents = [f"guard_{i}" for i in range(guards)] + [f"medic_{i}" for i in range(medics)]
        self.foes, self.hurt = foes, hurt
        self.sees = Dict(foes=entities(foes, 1), hurt=entities(hurt, 1 + foes), own=Box(0, 9, (1,)))
        self.does = Discrete(2 + foes + hurt)

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.clock = np.random.default_rng(seed), list(self.possible_agents), 0
        return self.observe(), {agent: {} for agent in self.agents}

    def observe(self):
        self.marked = int(self.rng.integers(self.hurt))
        hurt = np.stack([np.ones(self.hurt), np.arange(self.hurt) == self.marked], axis=1, dtype=np.float32)
        seen = {"foes": np.full((self.foes, 2), 2, np.float32), "hurt": hurt}
        return {agent: seen | {"own": np.float32([3 + i])} for i, agent in enumerate(self.agents)}

    def step(self, actions):
        assert all(self.does.contains(action) for action in actions.values())
        rewards = {agent: float(actions[agent] == 1 + self.foes + self.marked) for agent in self.agents}
        self.clock += 1
        over = dict.fromkeys(self.agents, self.clock == 3)
        result = self.observe(), rewards, dict.fromkeys(self.agents, False), over, {a: {} for a in over}
        self.agents = [] if self.clock == 3 else self.agents
        return result


CLINICS = ({"medics": 2, "foes": 2, "hurt": 1}, {"guards": 2, "foes": 1, "hurt": 3})


def spec_of(env, **args):
    with marl_envs.make(env, **args) as batch:
        return batch.spec


def test_by_hand_agents_entities_and_actions_each_keep_their_meaning():
    specs = [spec_of(Clinic, **args) for args in CLINICS]
    padded = padded_spec(specs)
    assert padded.agents == ("guard_0", "medic_0", "medic_1", "guard_1") and padded.groups == (0, 1, 1, 0)
    assert (padded.obs_size, padded.action_sizes) == (11, (7,))
    assert [(p.shape, p.first_action) for p in padded.parts[:2]] == [((2, 2), 1), ((3, 2), 3)]
    assert TeamSpec.from_json(padded.to_json()).tasks == tuple(specs)

    padding = Padding(specs[1], padded)
    own = {
        "obs": np.arange(1, 28, dtype=np.float32).reshape(1, 3, 9),
        "legal": np.ones((1, 3, 6), bool),
        "alive": np.array([[True, True, False]]),
    }
    seen = padding.observation(own)
    assert seen["obs"][0, 3].tolist() == [10, 11, 0, 0, 12, 13, 14, 15, 16, 17, 18]
    assert not seen["obs"][0, 2].any() and seen["alive"].tolist() == [[True, False, False, True]]
    assert seen["legal"][0, 2:].tolist() == [[1, 0, 0, 0, 0, 0, 0], [1, 1, 0, 1, 1, 1, 1]]
    chosen = {"actions": np.array([[[6], [3], [0], [1]]])}  # flee, the first of the hurt, absent, the foe
    assert padding.actions(chosen)["actions"][0, :, 0].tolist() == [5, 1, 2]
    with pytest.raises(Unpaddable, match="'hurt' is larger"):
        Padding(spec_of(Clinic, hurt=4), padded)


def test_older_frames_are_padded_alike():
    with open_env(EnvConfig(Clinic, tasks=CLINICS, frame_stack=2), 8) as env:
        obs = env.reset(np.arange(8), np.arange(8))["obs"]
    assert obs.shape[2] == 22 and np.array_equal(obs[..., :11], obs[..., 11:])


@pytest.mark.parametrize(
    ("name", "tasks"), [("fast/smax", MAPS), ("fast/simple_spread", ({"N": 2}, {"N": 4})), (Clinic, CLINICS)]
)
def test_each_episode_is_that_of_its_task_played_alone(name, tasks):
    rows = np.arange(12)
    rng = np.random.default_rng(0)
    with open_env(EnvConfig(name, tasks=tasks, team_reward="mean"), 12) as env:
        first = observation = env.reset(rows, rows + 7)
        chosen, steps = [], []
        for _ in range(3):
            chosen.append(random_actions(env.spec, observation, rng))
            steps.append(env.step(rows, chosen[-1]))
            observation = steps[-1].observation
    played = 0
    for task in tasks:
        with open_env(EnvConfig(name, task, team_reward="mean"), 12) as alone:
            padding = Padding(alone.spec, env.spec)
            starts = padding.observation(alone.reset(rows, rows + 7))
            own = np.flatnonzero((starts["obs"] == first["obs"]).all(axis=(1, 2)))
            played += len(own)
            assert len(own) > 0
            for actions, step in zip(chosen, steps, strict=True):
                expected = alone.step(own, padding.actions({k: x[own] for k, x in actions.items()}))
                assert np.allclose(step.reward[own], expected.reward)
                for key, array in padding.observation(expected.observation).items():
                    assert np.array_equal(step.observation[key][own], array)
    assert played == 12


def test_a_task_that_is_listed_twice_is_drawn_twice_as_often():
    rows = np.arange(3000)
    with open_env(EnvConfig("fast/simple_spread", tasks=({"N": 2}, {"N": 3}, {"N": 2})), 3000) as env:
        assert len(env.spec.tasks) == 2
        assert env.reset(rows, rows)["alive"][:, 2].mean() == pytest.approx(1 / 3, abs=0.03)


def test_tasks_of_one_size_keep_their_spec_and_the_longest_time_limit():
    with open_env(EnvConfig("fast/simple_spread", tasks=({"max_cycles": 2}, {"max_cycles": 9})), 1) as env:
        assert env.spec == spec_of("fast/simple_spread", max_cycles=9) and not env.spec.tasks


@pytest.mark.slow
def test_workers_and_isolation_change_nothing():
    config = EnvConfig(f"{__name__}:Clinic", tasks=CLINICS)
    seen = []
    for settings, workers in ((config, 0), (config, 2), (replace(config, isolate=True), 0)):
        with open_env(settings, 3, workers) as env:
            env.reset(np.arange(3), np.arange(3))
            seen.append(env.step(np.arange(3), {"actions": np.full((3, 4, 1), 3)}).observation["obs"])
    assert np.array_equal(seen[0], seen[1]) and np.array_equal(seen[0], seen[2])


@pytest.mark.parametrize(
    ("name", "tasks", "message"),
    [
        (
            "fast/smax",
            ({"map": "3m"}, {"map": "3n"}),
            "tasks: with the arguments {'map': '3n'}.*cannot be",
        ),
        ("fast/simple_spread", ({}, {"continuous_actions": True}), "cannot share a policy"),
        ("fast/simple_spread", ({"N": 2}, {"continuous_actions": True}), "cannot share a policy"),
    ],
)
def test_tasks_that_differ_in_more_than_size_are_refused(name, tasks, message):
    with pytest.raises(InputError, match=message):
        open_env(EnvConfig(name, tasks=tasks), 1)
