"""Value targets over padded rows.

Arguments are `[B, T, ...]` and broadcast against each other; `values` has T + 1 steps. `discounts` is
γ, or 0 where a step terminated. `mask` is 1 on real steps. A row's last real step bootstraps from the
value that follows it, so a time limit or a cut loses nothing. Results are 0 on padding and carry no
gradient.
"""

from __future__ import annotations

import tensorflow as tf

from marl.batch import Tensor
from marl.kernels.backend import active_backend
from marl.ops.choices import pick


def discounted_sum(terms: Tensor, factors: Tensor) -> Tensor:
    """Solve `y[t] = terms[t] + factors[t] * y[t + 1]`."""
    return active_backend().discounted_sum(terms, factors)


def lambda_returns(rewards: Tensor, discounts: Tensor, values: Tensor, mask: Tensor, lam: Tensor) -> Tensor:
    """Compute TD(λ) returns (Sutton and Barto 2018, ch. 12).

    `G[t] = r[t] + γ((1 - λ) V[t + 1] + λ G[t + 1])`
    """
    if not tf.is_tensor(lam) and lam == 0:
        return tf.stop_gradient(mask * (rewards + discounts * values[:, 1:]))
    onward = lam * _later(mask)
    return discounted_sum(mask * (rewards + discounts * (1 - onward) * values[:, 1:]), discounts * onward)


def n_step_returns(rewards: Tensor, discounts: Tensor, values: Tensor, mask: Tensor, n: int) -> Tensor:
    """Sum the next `n` discounted rewards, or as many as the sequence has left, and then bootstrap."""
    onward = _later(mask)
    last = mask * (rewards + discounts * (1 - onward) * values[:, 1:])
    returns = mask * (rewards + discounts * values[:, 1:])
    for _ in range(n - 1):
        returns = last + discounts * onward * _later(returns)
    return tf.stop_gradient(returns)


def sequence_return(rewards: Tensor, discounts: Tensor, last_value: Tensor, mask: Tensor) -> Tensor:
    """Compute the return `[B, 1, ...]` from each sequence's first step, bootstrapped from `last_value`."""
    discounts = mask * discounts + (1 - mask)
    reached = tf.math.cumprod(discounts, axis=1, exclusive=True)
    paid = tf.reduce_sum(mask * reached * rewards, axis=1, keepdims=True)
    return tf.stop_gradient(paid + tf.reduce_prod(discounts, axis=1, keepdims=True) * last_value)


def vtrace(
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    mask: Tensor,
    log_ratios: Tensor,
    lam: float = 1.0,
    rho_clip: float = 1.0,
    c_clip: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Compute V-trace targets and policy-gradient advantages (Espeholt et al. 2018, section 4).

    `log_ratios` is log π − log μ of the actions taken.
    """
    ratios = tf.exp(log_ratios)
    rho = mask * tf.minimum(ratios, rho_clip)
    errors = rewards + discounts * values[:, 1:] - values[:, :-1]
    corrections = discounted_sum(rho * errors, mask * discounts * lam * tf.minimum(ratios, c_clip))
    advantages = rho * (errors + discounts * _later(corrections))
    targets = mask * values[:, :-1] + corrections
    return tf.stop_gradient(targets), tf.stop_gradient(advantages)


def counterfactual_advantages(q: Tensor, probs: Tensor, actions: Tensor) -> Tensor:
    """Compute COMA's advantages: the value of an agent's action less its mean under the agent's policy.

    Args:
        q: `[..., A]`, the team's value of each of an agent's actions, with the other agents' fixed.
        probs: `[..., A]`, the agent's policy.
        actions: `[...]`, the actions taken.
    """
    return tf.stop_gradient(pick(q, actions) - tf.reduce_sum(probs * q, axis=-1))


def _later(x: Tensor) -> Tensor:
    """Shift `x` in time to `x[:, t + 1]`, with zeros past the end."""
    return tf.pad(x[:, 1:], [[0, 0], [0, 1]] + [[0, 0]] * (x.shape.rank - 2))
