"""Settings under which a mixer is apt to diverge."""

import pytest

import marl


@pytest.mark.slow
def test_qplex_keeps_its_gradients_small_at_a_high_learning_rate(tmp_path):
    settings = {"algo": "qplex", "seed": 1, "eval_every": 0, "eval_episodes": 1, "batch_splits": 1}
    run = marl.train("qmix_speaker_listener", out=tmp_path, progress=False, **settings)
    assert max(row["grad_norm"] for row in run.metrics() if "grad_norm" in row) < 100
