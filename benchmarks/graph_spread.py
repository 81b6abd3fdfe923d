"""Train `graph` with 5 agents, and score it with 5 and with 50 against "go to the nearest landmark".

python benchmarks/graph_spread.py [--seeds 1 2 3] [--out DIR]
"""

import argparse
import tempfile
import time
from pathlib import Path

import marl
from marl.evaluation.scoring import evaluate
from marl.evaluation.verdict import paired_gain

RULE = "marl_envs.games.graph_spread:nearest"
EPISODES = {5: 200, 50: 20}  # by the number of agents


def returns(policy, agents):
    settings = {"env": "games/graph_spread", "env_args.agents": agents}
    return evaluate(policy, EPISODES[agents], settings=settings).returns


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()
    of_rule = {agents: returns(RULE, agents) for agents in EPISODES}
    print("| Seed | Agents | Return | The rule's | Gain, with its 95% interval | CPU-seconds to train |")
    print("|---|---|---|---|---|---|")
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(arguments.out or scratch, f"seed_{seed}")
            start = time.process_time()
            marl.train("ippo_graph_spread", out=out, seed=seed, progress=False)
            seconds = time.process_time() - start
            for agents, rule in of_rule.items():
                own = returns(out, agents)
                gain = paired_gain(own, rule)
                print(
                    f"| {seed} | {agents} | {sum(own) / len(own):.2f} | {sum(rule) / len(rule):.2f} "
                    f"| {gain.mean:+.2f} ({gain.low:.2f} to {gain.high:.2f}) | {seconds:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
