"""The compiled twins, JaxMARL's envs and MaMuJoCo pass the check, train, and resume exactly."""

import shutil

import pytest

from marl_envs.check.probe import check_env
from marl_envs.config import EnvConfig
from tests.runs import at_steps, checkpoints, outcome, resume, train

pytestmark = pytest.mark.xdist_group("jax")
SMALL = {
    **{"algo": "mappo", "core": "none", "hidden_size": 8, "epochs": 1, "minibatches": 1, "batch_splits": 1},
    **{"steps": 200, "num_envs": 2, "rollout_steps": 10, "workers": 0},
    **{"checkpoint_every": 60, "log_every": 20, "eval_every": 0, "eval_episodes": 1},
}
SLOW = [
    ("fast/smax", {}),
    ("fast/rware", {"max_steps": 40}),
    ("jaxmarl:smax", {"allies": ["stalker"] * 2, "enemies": ["zealot"]}),
    ("jaxmarl:overcooked", {"layout": "coord_ring", "shaped_rewards": 0.5}),
    ("jaxmarl:overcooked_v2", {"shaped_rewards": True}),
    ("jaxmarl:hanabi", {}),
    ("jaxmarl:MPE_simple_spread_v3", {}),
    ("mamujoco/HalfCheetah-2x3", {}),
]


@pytest.mark.parametrize(
    ("env", "args"),
    [("jaxmarl:switch_riddle", {}), *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW)],
    ids=str,
)
def test_it_passes_the_check_trains_and_resumes_exactly(env, args, tmp_path):
    report = check_env(EnvConfig(env, args), episodes=2)
    assert report.ok and report.repeats
    with at_steps({100: lambda _: shutil.copytree(tmp_path / "whole", tmp_path / "killed")}):
        whole = train(tmp_path / "whole", SMALL, env=env, env_args=args)
    assert checkpoints(tmp_path / "killed")
    assert any(row.get("updates") for row in whole.metrics())
    assert outcome(resume(tmp_path / "killed")) == outcome(whole)
