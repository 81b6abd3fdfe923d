import numpy as np

from tests.learners.fixed_heads import BARE, fix, one_step
from tests.support import make_updater


def test_a2c_weighs_the_log_probability_by_the_advantage_and_pays_for_entropy():
    updater = make_updater(algo="a2c", **BARE | {"entropy": 0.1})
    learner = updater.learner
    fix(learner, [0, 0, 0], 1)
    wanted = np.log(3) * 4 + 0.5 * 4**2 - 0.1 * np.log(3)
    np.testing.assert_allclose(updater.step_losses(one_step(learner, [5]), 0.0), [wanted], rtol=1e-5)
