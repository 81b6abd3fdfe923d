import numpy as np
import pytest

from tests.learners.ragged import build, greedy, lambda_returns, ragged, value, view
from tests.support import loss_inputs


@pytest.mark.parametrize(("core", "mixer"), [("none", "vdn"), ("gru", "qmix")])
def test_pqn_fits_returns_that_it_computed_before_its_first_step(core, mixer):
    updater = build("pqn", core=core, mixer=mixer, epochs=2, minibatches=1)
    learner = updater.learner
    assert not learner.target_networks
    batch = ragged(learner)
    del batch["importance"]
    team = view(learner.networks, batch)
    targets = lambda_returns(batch, value(team, greedy(team, batch)))
    errors = (value(team, batch["actions"][..., 0]) - targets)[batch["mask"]]
    np.testing.assert_allclose(learner.prepare(loss_inputs(batch))["targets"][..., 0], targets, atol=1e-4)

    still, _ = updater.update(batch, [0.0], 0.0)
    assert still["loss"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    moving, _ = updater.update(batch, [0.003], 0.0)
    assert moving["loss"] < still["loss"]
    assert moving["target_mean"] == pytest.approx(targets[batch["mask"]].mean(), rel=1e-4)
    assert int(updater.state.optimizers[""].iterations) == 4
