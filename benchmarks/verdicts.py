"""Simulate how often `marl-run compare` passes a policy that is only just too bad, and one that is good.

Usage: python benchmarks/verdicts.py [TRIALS]
"""

import sys

import numpy as np

from marl.evaluation.verdict import check_limit, paired_gain

EPISODES = (30, 100, 300)
# Each draws what episodes lose or cost, with a mean of exactly 1.
SHAPES = {
    "Normal": lambda rng, n: rng.normal(1, 1, n),
    "Exponential": lambda rng, n: rng.exponential(1, n),
    "Log-normal, σ = 1": lambda rng, n: rng.lognormal(-0.5, 1, n),
    "A fixed cost in 1 episode of 10": lambda rng, n: 10.0 * (rng.random(n) < 0.1),
    "An exponential cost in 1 of 4": lambda rng, n: rng.exponential(4, n) * (rng.random(n) < 0.25),
    "An exponential cost in 1 of 20": lambda rng, n: rng.exponential(20, n) * (rng.random(n) < 0.05),
    "Normal, with a disaster in 1 of 50": lambda rng, n: rng.normal(0, 1, n) + 50 * (rng.random(n) < 0.02),
}
JUST = 1.001


def checks(draw):
    """Each maps a generator and a number of episodes to a check: worse, over the limit, and well under it."""
    return (
        lambda rng, n: paired_gain(1 - JUST * draw(rng, n), np.zeros(n)),
        lambda rng, n: check_limit(JUST * draw(rng, n), 1),
        lambda rng, n: check_limit(0.5 * draw(rng, n), 1),
    )


def share_check(true_share):
    return lambda rng, n: check_limit(rng.random(n) < true_share, 0.5, share=0.05)


def pass_rate(check, episodes, trials):
    rng = np.random.default_rng(1)
    return np.mean([check(rng, episodes).verdict == "pass" for _ in range(trials)])


def main(trials):
    rows = {name: checks(draw) for name, draw in SHAPES.items()}
    rows["A limit on the share, of 5%"] = (None, share_check(JUST * 0.05), share_check(0.01))
    print(f"Passes, in % of {trials:,} trials, with {' / '.join(map(str, EPISODES))} episodes\n")
    print(
        "| Episodes' losses or costs | Just worse | Just over the limit | Well under it |\n|---|---|---|---|"
    )
    for name, row in rows.items():
        cells = [
            " / ".join(f"{100 * pass_rate(check, n, trials):.1f}" for n in EPISODES) if check else ""
            for check in row
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
