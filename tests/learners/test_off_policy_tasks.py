"""Small tasks whose answers are known. docs/results.md reports the outcomes."""

import numpy as np
import pytest

import marl
from tests.tasks import Diagonal, Follow, Peak, Ridge


def test_under_a_fixed_alpha_each_soft_policy_has_the_best_mean_and_half_alpha_as_variance(tmp_path):
    settings = {"alpha": 0.02, "tune_alpha": False, "reward": {"standardise": False}, "hidden_size": 16}
    settings |= {
        "critic_size": 32,
        "num_envs": 20,
        "steps_per_update": 4,
        "actor_lr": 0.003,
    }
    run = marl.train(algo="masac", env=Peak, steps=4000, lr=0.01, eval_every=0, out=tmp_path, **settings)
    policy, seen = marl.load_policy(run, sample=True, seed=0), dict.fromkeys("ab", np.ones(1))
    draws = np.array([[*policy.act(seen).values()] for _ in range(400)])[..., 0]
    np.testing.assert_allclose(draws.mean(axis=0), [0.2, -0.1], atol=0.04)
    np.testing.assert_allclose(draws.var(axis=0), 0.01, rtol=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["maddpg", "facmac"])
def test_the_ridge_traps_or_is_climbed(algo, tmp_path):
    runs = [marl.train(algo=algo, env=Ridge, steps=10_000, seed=i, out=tmp_path / str(i)) for i in (1, 2, 3)]
    scores = [run.evaluate(1).return_mean for run in runs]
    print(algo, np.round(scores, 2))
    assert min(scores) > -0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "stays"),
    [({"algo": "happo"}, True), ({"algo": "hasac", "alpha": 10, "tune_alpha": False}, False)],
    ids=["happo", "hasac"],
)
def test_only_a_high_alpha_leaves_the_equilibrium_that_is_near_the_start(settings, stays, tmp_path):
    settings = settings | {
        "env": Diagonal,
        "core": "none",
        "hidden_size": 16,
        "reward": {"standardise": False},
    }
    start = marl.train(steps=1, out=tmp_path / "start", **settings).export(tmp_path / "start.npz")
    weights = dict(np.load(start))
    for name in (name for name in weights if name.startswith("agent/") and "/head/" in name):
        weights[name] = np.log(np.float32([0.6, 0.2, 0.2])) if name.endswith("bias") else 0 * weights[name]
    np.savez(tmp_path / "tilted.npz", **weights)
    settings |= {"steps": 4000, "lr_schedule": {"shape": "constant"}, "critic_head_start": 500}
    run = marl.train(init_from=tmp_path / "tilted.npz", out=tmp_path / "run", **settings)
    policy, seen = marl.load_policy(run, sample=True, seed=0), dict.fromkeys("ab", np.ones(1))
    firsts = np.mean([action == 0 for _ in range(300) for action in policy.act(seen).values()])
    assert firsts > 0.9 if stays else firsts < 0.45


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["maddpg", "matd3"])
def test_the_defaults_find_a_linear_policy(algo, tmp_path):
    run = marl.train(algo=algo, env=Follow, steps=30_000, eval_every=0, batch_splits=1, out=tmp_path)
    score = run.evaluate(100).return_mean
    print(algo, score)
    assert score > 0.95 * 50
