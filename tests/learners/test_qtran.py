import numpy as np
import pytest

from tests.learners.ragged import build, corrected_mean, greedy, lambda_returns, ragged, reached, value, view
from tests.support import means, tensors


def test_qtran():
    updater = build("qtran", opt_weight=2.0, nopt_weight=3.0, critic_size=8)
    learner = updater.learner
    batch = ragged(learner)
    *_, last_bias = (
        v for name, v in updater.state.weights.items() if name.startswith("mixer") and "bias" in name
    )
    last_bias.assign_add([2.0])  # so that the second penalty meets both signs
    taken, online = batch["actions"][..., 0], view(learner.networks, batch)
    best, critic = greedy(online, batch), view(learner.networks, batch, "critic")
    targets = lambda_returns(batch, value(view(learner.target_networks, batch, "critic"), best))

    def summed(actions):
        own = np.take_along_axis(online.q.numpy()[:, :-1], actions[..., None], -1)[..., 0]
        return (own * batch["alive"][:, :-1]).sum(-1)

    shift = value(online, taken) - summed(taken)  # V, which must be the same for the greedy action
    opt = summed(best[:, :-1]) + shift - value(critic, best[:, :-1])
    nopt = summed(taken) + shift - value(critic, taken)
    assert nopt[batch["mask"]].min() < 0 < nopt[batch["mask"]].max()
    terms = (value(critic, taken) - targets) ** 2 + 2 * opt**2 + 3 * np.minimum(nopt, 0) ** 2
    for padding in (0, 3):
        total = means(learner, tensors(ragged(learner, padding)))["loss"]
        assert float(total) == pytest.approx(corrected_mean(batch, terms), rel=1e-4)
    assert reached(updater, batch, "critic_loss") == {"eval/agent", "eval/critic"}
    for metric in ("opt_loss", "nopt_loss"):
        assert reached(updater, batch, metric) == {"eval/agent", "eval/mixer"}
