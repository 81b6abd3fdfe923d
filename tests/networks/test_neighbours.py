"""`comm` with `network_args.neighbours` hears only the teammates that an agent's info names."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import marl
from marl.checks.network import acted, sequences
from marl.evaluation.tasks import env_config
from marl_envs.team import open_env
from tests.exports.test_exports import untrained
from tests.networks.test_custom import built
from tests.support import make_config

COMM = {"network": "comm", "network_args": {"neighbours": True}}


class Ring(ParallelEnv):
    """Each agent sees a sign, and is paid for naming that of its one neighbour, who is drawn anew."""

    def __init__(self, agents=3, key="neighbours", prefix="agent_"):
        self.metadata = {}
        self.possible_agents = [f"agent_{i}" for i in range(agents)]
        self._key, self._prefix = key, prefix

    def observation_space(self, agent):
        return Box(-1, 1, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        rng, n = np.random.default_rng(seed), len(self.agents)
        self._bits = rng.integers(2, size=n)
        self._heard = (np.arange(n) + rng.integers(1, n)) % n
        self._seen = {a: np.float32([2 * bit - 1]) for a, bit in zip(self.agents, self._bits, strict=True)}
        infos = {
            a: {self._key: [f"{self._prefix}{j}"]} for a, j in zip(self.agents, self._heard, strict=True)
        }
        return self._seen, infos

    def step(self, actions):
        agents, self.agents = self.agents, []
        rewards = {
            a: (actions[a] == self._bits[j]) / len(agents) for a, j in zip(agents, self._heard, strict=True)
        }
        return (
            self._seen,
            rewards,
            dict.fromkeys(agents, True),
            dict.fromkeys(agents, False),
            {a: {} for a in agents},
        )


def opened(**settings):
    return open_env(replace(env_config(make_config(algo="iql", env=Ring, **COMM)), **settings), 1)


def test_an_agents_scores_follow_its_neighbour_and_no_one_else():
    with opened() as env:
        network = built(env.spec, **COMM)
    batch = sequences(network, lengths=(2,))
    batch["neighbours"][:] = [[0, 1, 0], [0, 0, 0], [1, 1, 0]]
    before = acted(network, batch)
    moved = []
    for sender in range(3):
        after = acted(network, batch | {"obs": batch["obs"] + np.float32(np.arange(3) == sender)[:, None]})
        moved.append((np.abs(after - before).max(axis=(0, 1, 3)) > 1e-6).tolist())
    assert np.transpose(moved).tolist() == [[1, 1, 0], [0, 1, 0], [1, 1, 1]]


def test_the_array_holds_what_the_infos_name_also_in_a_padded_team():
    with opened(tasks=({"agents": 2}, {"agents": 3})) as env:
        for seed in range(8):
            seen = env.reset([0], [seed])
            n = seen["alive"].sum()
            heard = [int(info["neighbours"][0][-1]) for info in Ring(n).reset(seed)[1].values()]
            assert np.argwhere(seen["neighbours"][0]).tolist() == [[i, j] for i, j in enumerate(heard)]


def test_an_export_hears_as_its_run_does_in_a_team_of_another_size(tmp_path):
    run = untrained(
        tmp_path / "run", "tests.networks.test_neighbours:Ring", algo="iql", agent_id=False, **COMM
    )
    policies = [marl.load_policy(path) for path in (run.path, run.export(tmp_path / "policy.onnx"))]
    for seed in range(5):
        observations, infos = Ring(6).reset(seed)
        for policy in policies:
            policy.reset()
        assert policies[0].act(observations, infos) == policies[1].act(observations, infos)
        np.testing.assert_allclose(*(policy._agent.actor.scores for policy in policies), atol=1e-4)
    with pytest.raises(marl.InputError, match="pass the env's infos"):
        policies[1].act(observations)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (COMM | {"env_args": {"key": "neighbors"}}, "was never there"),
        (COMM | {"env_args": {"prefix": ""}}, "named only 0, 1, 2"),
        (COMM | {"env": "games/levers"}, "A batched env needs"),
        ({"neighbours": True}, "neighbours would be ignored"),
    ],
)
def test_neighbours_that_would_do_nothing_are_refused(settings, message, tmp_path):
    with pytest.raises(marl.InputError, match=message):
        marl.train(**{"algo": "iql", "env": Ring, "out": tmp_path / "run"} | settings)


@pytest.mark.slow
def test_it_learns_from_replay_what_only_the_neighbours_tell(tmp_path):
    settings = {"core": "none", "hidden_size": 16, "lr": 0.01, "agent_id": False, "eval_every": 0}
    run = marl.train(algo="vdn", env=Ring, steps=2000, out=tmp_path, **COMM, **settings)
    assert run.evaluate(50).return_mean == pytest.approx(1)
