import numpy as np

from tests.learners.fixed_heads import BARE, fix, one_step
from tests.support import loss_inputs, make_learner


def test_impala_weighs_by_the_clipped_ratio_to_the_behaviour_policy():
    learner = make_learner(algo="impala", **BARE)
    fix(learner, [0, 0, 0], 1)
    batch = one_step(learner, [5, 5])
    batch["log_prob"][:, 0] = np.log([[2 / 3], [0.01]])
    prepared = learner.prepare(loss_inputs(batch))
    np.testing.assert_allclose(prepared["advantages"][:, 0, 0], [2, 4], rtol=1e-5)
    np.testing.assert_allclose(prepared["returns"][:, 0, 0], [3, 5], rtol=1e-5)
