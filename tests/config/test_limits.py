"""Sizes that are refused before anything is allocated."""

from types import SimpleNamespace

import psutil
import pytest

import marl
from marl import InputError
from marl.config.checks import memory
from marl.evaluation.scoring import evaluate
from marl.training import planning
from marl_envs.config import EnvConfig
from tests.support import PAIR, make_config
from tests.training.parts import Uneven


@pytest.fixture(autouse=True)
def four_gigabytes(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=4e9))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_envs": 1e7}, "num_envs: the limit is 5,000,000"),
        ({"layers": 1e5}, "layers: the limit is 10,000"),
        ({"layers": [4] * 20_000}, "layers: the limit is 10,000"),
        ({"eval_episodes": 1e10}, "eval_episodes: the limit is 10,000,000"),
        ({"steps": 10**400}, "steps: the limit is"),
        ({"epsilon.steps": 10**400}, "epsilon.steps: the limit is"),
        ({"resize": 5000, "frame_stack": 100}, "100,000,000 pixels"),
        ({"hidden_size": 1e6}, r"4\.0 GB. Lower hidden_size"),
        ({"hidden_size": 4000, "layers": 100}, "Lower hidden_size"),
        ({"layers": [1e5, 1e5]}, "Lower hidden_size or layers"),
        ({"batch_size": 1e10}, "Lower .*batch"),
        ({"mixer_args.embed": 10**8}, "Lower mixer_args"),
        ({"steps_per_update": 1e-9}, "steps_per_update comes to"),
        ({"num_envs": 5000, "workers": 5000}, "5,000 processes"),
        ({"algo": "a3c", "actors": 5000, "num_envs": 5000}, "actors × num_envs"),
        ({"algo": "ppo", "epochs": 1e6, "minibatches": 100}, "epochs × minibatches"),
        ({"algo": "pqn", "epochs": 2e6}, "Lower epochs"),
        ({"algo": "wqmix", "critic_size": 1e6}, "Lower critic_size"),
        ({"algo": "muzero", "search.simulations": 1e9}, "Lower search.simulations"),
    ],
)
def test_an_absurd_size_is_refused_and_leaves_nothing(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        marl.train(**{"algo": "qmix", "env": "games/two_step", "out": tmp_path / "run"} | settings)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_size": 2048},
        {"core": "none", "layers": [100_000]},
        {"num_envs": 100_000},
        {"buffer_episodes": 10**12, "workers": 10**6},
    ],
)
def test_what_is_large_but_can_train_passes(settings):
    planning.check_fits_in_memory(make_config(algo="qmix", **settings).resolved(PAIR), PAIR)


def test_the_copies_of_an_env_are_measured():
    class Heavy(Uneven):
        def __init__(self):
            super().__init__()
            self.world = bytes(1_000_000)

    assert memory.env_bytes(EnvConfig(Heavy), 5000) == pytest.approx(5e9, rel=0.05)


def test_episodes_to_play_have_the_same_limit():
    with pytest.raises(InputError, match="10,000,000 episodes"):
        evaluate("random", 10**10, settings={"env": "games/two_step"})
