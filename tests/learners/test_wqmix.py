import numpy as np
import pytest

from tests.learners.ragged import (
    LENGTHS,
    STEPS,
    build,
    corrected_mean,
    greedy,
    lambda_returns,
    ragged,
    reached,
    value,
    view,
)
from tests.support import loss_inputs, means, tensors


@pytest.mark.parametrize(("weighting", "double_q"), [("optimistic", False), ("central", True)])
def test_wqmix(weighting, double_q):
    updater = build("wqmix", weighting=weighting, alpha=0.25, double_q=double_q, critic_size=8)
    learner = updater.learner
    batch = ragged(learner)
    taken, online = batch["actions"][..., 0], view(learner.networks, batch)
    best = greedy(online if double_q else view(learner.target_networks, batch), batch)
    best_values = value(view(learner.target_networks, batch, "critic", "critic_agent"), best)
    targets, mixed = lambda_returns(batch, best_values), value(online, taken)
    central = value(view(learner.networks, batch, "critic", "critic_agent"), taken)
    weights = np.full_like(targets, 0.25)
    for b, t in STEPS:
        if weighting == "optimistic" and mixed[b, t] < targets[b, t]:
            weights[b, t] = 1
        if weighting == "central" and (
            list(taken[b, t]) == list(best[b, t]) or targets[b, t] > best_values[b, t]
        ):
            weights[b, t] = 1
    assert set(weights[batch["mask"]]) == {0.25, 1}

    loss = means(learner, tensors(batch))
    expected = corrected_mean(batch, weights * (mixed - targets) ** 2 + (central - targets) ** 2)
    assert float(loss["loss"]) == pytest.approx(expected, rel=1e-4)
    assert float(loss["weight_mean"]) == pytest.approx(weights[batch["mask"]].mean(), rel=1e-4)
    errors = [np.abs(central - targets)[b, :length].mean() for b, length in enumerate(LENGTHS)]
    np.testing.assert_allclose(
        learner.loss(loss_inputs(batch)).sequence_errors(tensors(batch)), errors, rtol=1e-4
    )
    assert float(means(learner, tensors(ragged(learner, padding=3)))["loss"]) == pytest.approx(
        expected, rel=1e-4
    )
    assert reached(updater, batch, "mixer_loss") == {"eval/agent", "eval/mixer"}
    assert reached(updater, batch, "critic_loss") == {"eval/critic_agent", "eval/critic"}
