"""Train the cases in docs/results.md and score their final greedy policies. Prints a table row for each.

python benchmarks/scores.py                 every case: about an hour and a half
python benchmarks/scores.py ppo dqn         the cases whose names contain one of these words
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import marl

EPISODES = 200
FEED = {"algo": "rec_dqn", "env": "games/news_feed", "steps": 100_000}
# Name: the shipped config, if any, and settings on top of it.
CASES = {
    "qmix defaults, simple_spread": (None, {"algo": "qmix", "env": "mpe/simple_spread", "steps": 300_000}),
    "dqn defaults, CartPole": (None, {"algo": "dqn", "env": "CartPole-v1", "steps": 100_000}),
    "ppo defaults, CartPole": (None, {"algo": "ppo", "env": "CartPole-v1", "steps": 100_000}),
    "ppo defaults, Acrobot": (None, {"algo": "ppo", "env": "Acrobot-v1", "steps": 200_000}),
    "a2c defaults, CartPole": (None, {"algo": "a2c", "env": "CartPole-v1", "steps": 500_000}),
    "impala defaults, CartPole": (None, {"algo": "impala", "env": "CartPole-v1", "steps": 500_000}),
    "rec_dqn defaults, news_feed": (None, FEED),
    "rec_dqn myopic, news_feed": (None, FEED | {"gamma": 0}),
} | {
    name: (name, {})
    for name in (
        "qmix_speaker_listener",
        "qmix_foraging",
        "mappo_spread",
        "mappo_spread_continuous",
        "happo_spread",
        "mat_spread",
        "coma_spread",
        "maddpg_spread",
        "masac_spread_continuous",
        "facmac_spread_continuous",
        "dqn_acrobot",
        "ppo_pendulum",
        "ppo_minatar",
        "muzero_cartpole",
    )
}
CASES |= {
    f"{name} on Ray": (name, {"runner": "ray"})
    for name in ("impala_cartpole_ray", "a3c_cartpole", "async_dqn_cartpole", "qmix_spread_ray")
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()
    for name, (config, settings) in CASES.items():
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        scores = []
        with tempfile.TemporaryDirectory() as scratch:
            for seed in arguments.seeds:
                out = Path(arguments.out or scratch, f"{name.replace(',', '').replace(' ', '_')}_{seed}")
                # Evaluating along the way changes no result, so it is left out.
                run = marl.train(config, out=out, seed=seed, eval_every=0, progress=False, **settings)
                scores.append(run.evaluate(EPISODES * (10 if "news_feed" in name else 1)).return_mean)
            steps = run.metrics()[-1]["step"]
        each = ", ".join(f"{score:.4g}" for score in scores)
        print(f"| {name} | {steps:,} | {statistics.mean(scores):.4g} | {each} |", flush=True)


if __name__ == "__main__":
    main()
