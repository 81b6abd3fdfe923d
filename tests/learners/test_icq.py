import numpy as np
import pytest
from scipy.special import log_softmax

from tests.learners.ragged import (
    LENGTHS,
    STEPS,
    build,
    corrected_mean,
    lambda_returns,
    ragged,
    reached,
    value,
    view,
)
from tests.support import loss_inputs, means, tensors


def test_icq():
    updater = build("icq", dataset="logs.h5", temperature=1.5, value_temperature=5.0)
    learner = updater.learner
    batch = ragged(learner)
    taken = batch["actions"][..., 0]
    logits = np.where(batch["legal"], learner.outputs(loss_inputs(batch)).scores, -np.inf)

    following = logits.argmax(-1).astype(np.int32)
    following[:, :-1][batch["mask"]] = taken[batch["mask"]]
    values = value(view(learner.target_networks, batch, agent="critic"), following)
    observed = np.arange(max(LENGTHS) + 1) <= np.array(LENGTHS)[:, None]
    targets = lambda_returns(batch, values * np.exp(values / 5) / np.exp(values[observed] / 5).mean())
    critic = view(learner.networks, batch, agent="critic")

    q = critic.q.numpy()
    terms = (value(critic, taken) - targets) ** 2
    log_probs = {(b, t, n): log_softmax(logits[b, t, n]) for b, t in STEPS for n in range(2)}
    advantages = {at: q[at][taken[at]] - np.exp(log_p) @ q[at] for at, log_p in log_probs.items()}
    unit = np.sqrt(np.mean(np.square(list(advantages.values()))))
    weights = {at: np.exp(advantage / (1.5 * unit)) for at, advantage in advantages.items()}
    for at, log_p in log_probs.items():
        terms[at[:2]] -= weights[at] / np.mean(list(weights.values())) * log_p[taken[at]] / 2

    for padding in (0, 3):
        total = means(learner, tensors(ragged(learner, padding)))["loss"]
        assert float(total) == pytest.approx(corrected_mean(batch, terms), rel=1e-4)
    assert reached(updater, batch, "critic_loss") == {"eval/critic"}
    assert reached(updater, batch, "policy_loss") == {"eval/agent"}
