"""What `kernels: auto` stands for."""

import pytest

from marl.algorithms import parse_config
from marl.config.yaml_file import Document
from marl_envs import TeamSpec

ONE = TeamSpec(agents=("a",), obs_size=3, state_size=3, action_sizes=(2,), max_episode_steps=100)
PPO = {"algo": "ppo", "num_envs": 8, "rollout_steps": 32, "epochs": 20, "minibatches": 1}
SAC = {"algo": "sac", "steps_per_update": 2, "steps": 40_000}


@pytest.mark.parametrize(
    ("settings", "kernels"),
    [
        (SAC, "xla"),
        (SAC | {"steps": 39_000}, "native"),
        (SAC | {"batch_size": 1024}, "native"),
        (SAC | {"core": "gru"}, "native"),
        (SAC | {"eager": True}, "native"),
        (SAC | {"critic": "mine.py:Critic"}, "native"),
        (SAC | {"kernels": "native"}, "native"),
        (SAC | {"hidden_size": 256}, "native"),
        (PPO | {"steps": 256_000}, "xla"),
        (PPO | {"steps": 250_000}, "native"),
        ({"algo": "dqn", "steps": 400_000}, "xla"),
    ],
)
def test_xla_is_chosen_for_many_small_updates_of_one_shape(settings, kernels):
    config = parse_config(Document(settings)).resolved(ONE)
    assert config.kernels == kernels
    assert config.resolved(ONE).kernels == kernels
