"""A mask that the trial before a run does not reach is still asked for when the policy is served."""

import numpy as np
import pytest

import marl
from tests.envs.stubs import Stub
from tests.runs import LINEAR, train


class Worn(Stub):
    """Forbids an action only once the copy has played ten episodes."""

    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed, options)

    def info(self, agent):
        return {"action_mask": [1, 0, 1]} if self.episodes > 10 else {}


def test_a_mask_that_first_shows_in_training_is_asked_for(tmp_path, linear):
    run = train(tmp_path / "run", LINEAR, env=Worn, num_envs=1, isolate_envs=False, steps=200)
    with pytest.raises(marl.InputError, match="infos"):
        marl.load_policy(run).act(dict.fromkeys(("agent_0", "agent_1"), np.zeros(2)))
