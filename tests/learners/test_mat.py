import numpy as np
import pytest

import marl
from marl.store.folder import read_settings
from tests.support import PAIR, make_learner, random_batch, randomise, tensors
from tests.tasks import Differ


def test_mat_learns_from_the_scores_that_it_acted_on():
    learner = make_learner(PAIR, algo="mat")
    agent, batch = learner.networks["agent"], random_batch(learner, [1] * 9)
    randomise(agent)
    inputs = {key: batch[key][:, 0] for key in ("obs", "legal", "alive")}
    noise = np.random.default_rng(0).gumbel(size=(9, 2, 3)).astype(np.float32)
    acted = agent.step(tensors(inputs | {"agent": np.int32([[0, 1]] * 9), "noise": noise}))
    batch["actions"][:, 0] = acted["actions"]
    np.testing.assert_allclose(learner.outputs(tensors(batch)).scores[:, 0], acted["scores"], atol=1e-5)
    assert len(np.unique(acted["actions"])) == 3


def test_mat_tells_identical_agents_apart(tmp_path):
    settings = {"agent_id": False, "hidden_size": 16, "lr": 0.005, "num_envs": 20, "rollout_steps": 5}
    run = marl.train(algo="mat", env=Differ, steps=1500, epochs=2, eval_every=0, out=tmp_path, **settings)
    assert run.evaluate(1).return_mean == 1 and run.evaluate(200, sample=True).return_mean > 0.95


@pytest.mark.parametrize("name", ["mat_spread", "mat_smax_2s3z"])
def test_a_shipped_config_says_that_its_critic_is_not_the_papers(name):
    settings = read_settings(name).values
    assert (settings["critic"], settings["label"]) == ("state", "mat with a state critic")
