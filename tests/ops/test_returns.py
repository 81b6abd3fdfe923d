import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from marl.ops import returns

LENGTHS = st.lists(st.integers(1, 19), min_size=1, max_size=4)
FRACTION = st.sampled_from([0.0, 0.3, 0.95, 1.0])


def rows(lengths, seed, padding=2):
    rng, steps = np.random.default_rng(seed), max(lengths) + padding
    mask = np.arange(steps) < np.array(lengths)[:, None]
    discounts = np.full(mask.shape, 0.9)
    discounts[np.arange(len(lengths)), np.array(lengths) - 1] *= rng.integers(2, size=len(lengths))
    return rng.normal(size=mask.shape), discounts, rng.normal(size=(len(lengths), steps + 1)), mask


def call(function, *arrays, **kwargs):
    return tf.nest.map_structure(
        np.asarray, function(*(tf.constant(a, tf.float32) for a in map(np.float32, arrays)), **kwargs)
    )


def test_a_termination_does_not_bootstrap_and_a_time_limit_does():
    rewards = [[1, 2, 9, 9, 9], [1, 1, 1, 1, 3]]
    discounts = [[0.5, 0, 0.5, 0.5, 0.5], [0.5] * 5]
    values = [[0, 4, 100, 100, 100, 100], [0, 2, 2, 2, 2, 10]]
    mask = [[1, 1, 0, 0, 0], [1] * 5]
    assert call(returns.lambda_returns, rewards, discounts, values, mask, lam=0).tolist() == [
        [3, 2, 0, 0, 0],
        [2, 2, 2, 2, 8],
    ]
    assert call(returns.lambda_returns, rewards, discounts, values, mask, lam=1).tolist() == [
        [2, 2, 0, 0, 0],
        [2.375, 2.75, 3.5, 5, 8],
    ]
    assert call(returns.n_step_returns, rewards, discounts, values, mask, n=2).tolist() == [
        [2, 2, 0, 0, 0],
        [2, 2, 2, 5, 8],
    ]


@given(LENGTHS, FRACTION, st.integers(0, 99))
def test_lambda_returns_and_gae_match_a_loop(lengths, lam, seed):
    r, d, v, mask = data = rows(lengths, seed)
    wanted, advantages = np.zeros_like(r), np.zeros_like(r)
    for b, length in enumerate(lengths):
        later, advantage = v[b, length], 0
        for t in reversed(range(length)):
            later = wanted[b, t] = r[b, t] + d[b, t] * ((1 - lam) * v[b, t + 1] + lam * later)
            advantage = advantages[b, t] = r[b, t] + d[b, t] * (v[b, t + 1] + lam * advantage) - v[b, t]
    np.testing.assert_allclose(call(returns.lambda_returns, *data, lam=lam), wanted * mask, atol=1e-4)
    np.testing.assert_allclose(
        call(returns.lambda_returns, *data, lam=lam) - v[:, :-1] * mask, advantages, atol=1e-4
    )


@given(LENGTHS, st.integers(1, 6), st.integers(0, 99))
def test_n_step_returns_match_a_loop(lengths, n, seed):
    r, d, v, _ = data = rows(lengths, seed)
    wanted = np.zeros_like(r)
    for b, length in enumerate(lengths):
        for t in range(length):
            end = min(t + n, length)
            factors = np.cumprod([1, *d[b, t:end]])
            wanted[b, t] = factors[:-1] @ r[b, t:end] + factors[-1] * v[b, end]
    np.testing.assert_allclose(call(returns.n_step_returns, *data, n=n), wanted, atol=1e-4)


@given(LENGTHS, FRACTION, st.sampled_from([1.0, 2.0]), st.integers(0, 99))
def test_vtrace_matches_the_papers_sum(lengths, lam, rho_clip, seed):
    r, d, v, _ = data = rows(lengths, seed)
    log_ratios = np.random.default_rng(seed + 1).normal(size=r.shape)
    rho, c = np.minimum(np.exp(log_ratios), rho_clip), lam * np.minimum(np.exp(log_ratios), 1)
    targets, advantages = np.zeros_like(r), np.zeros_like(r)
    for b, length in enumerate(lengths):
        errors = rho[b] * (r[b] + d[b] * v[b, 1:] - v[b, :-1])
        for s in range(length):
            targets[b, s] = v[b, s] + sum(
                np.prod(d[b, s:t] * c[b, s:t]) * errors[t] for t in range(s, length)
            )
        following = [*targets[b, 1:length], v[b, length]]
        advantages[b, :length] = (rho[b] * (r[b] - v[b, :-1]))[:length] + (rho[b] * d[b])[:length] * following
    found = call(returns.vtrace, *data, log_ratios, lam=lam, rho_clip=rho_clip)
    np.testing.assert_allclose(found, [targets, advantages], atol=1e-4)


@pytest.mark.parametrize("lam", [0, 0.5])
def test_no_gradient_reaches_a_target(lam):
    r, d, v, mask = (tf.constant(np.float32(a)) for a in rows([3, 5], 0))
    with tf.GradientTape() as tape:
        tape.watch(v)
        targets = [
            returns.lambda_returns(r, d, v, mask, lam),
            returns.n_step_returns(r, d, v, mask, 2),
            *returns.vtrace(r, d, v, mask, r, lam),
        ]
        total = tf.add_n(targets)
    assert tape.gradient(total, v) is None


@given(LENGTHS, st.integers(0, 99))
def test_a_sequences_return_is_the_longest_return_of_its_first_step(lengths, seed):
    r, d, v, mask = data = rows(lengths, seed)
    last = v[np.arange(len(lengths)), lengths][:, None]
    wanted = call(returns.lambda_returns, *data, lam=1)[:, :1]
    np.testing.assert_allclose(call(returns.sequence_return, r, d, last, mask), wanted, atol=1e-4)
