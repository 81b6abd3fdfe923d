"""The figures of docs/partners.md, from the shipped configs on seeds 1 to 3.

python benchmarks/partners.py OUT PART...    parts: tic_tac_toe, tag, coord_ring, forced_coord, speed, curves

Runs that OUT holds already are resumed or used again. `speed` needs an idle machine.
`curves` writes the curves of all the runs to benchmarks/partners.json.
"""

import statistics
import sys
from pathlib import Path

import numpy as np
from curves import publish

import marl

HERE = Path(__file__).resolve().parent
PERFECT = f"{HERE.parent}/examples/tic_tac_toe.py:Perfect"
SEEDS = (1, 2, 3)
POOL_SEEDS = range(101, 107)
SELF_PLAY_STEPS = {"coord_ring": 600_000, "forced_coord": 1_200_000}
ONE_CORE = {"batch_splits": 1, "workers": 0, "progress": False}


def trained(out, config, **settings):
    if out.exists():
        return marl.resume(out, progress=False)
    return marl.train(config, out=out, **ONE_CORE, **settings)


def tic_tac_toe(out):
    for seed in SEEDS:
        run = trained(out / f"tic_tac_toe-{seed}", "dqn_tic_tac_toe", seed=seed, eval_opponents=PERFECT)
        games = [marl.evaluate(run, episodes=500, team=seat).returns for seat in ("player_1", "player_2")]
        lost = [f"{np.mean(np.less(returns, 0)):.1%}" for returns in games]
        print(f"tic-tac-toe, seed {seed}: lost {lost} after {run.metrics()[-1]['cpu_seconds']} CPU-seconds")


def tag(out):
    for seed in SEEDS:
        run = trained(out / f"tag-{seed}", "ippo_tag_teams", seed=seed)
        for side in ("adversary", "agent"):
            for step in (3000, 6000, run.checkpoints[-1]):
                score = marl.evaluate(run, checkpoint=step, episodes=100, team=side, opponents=run)
                error = score.return_std / np.sqrt(score.episodes)
                print(f"tag, seed {seed}, {side} at {step}: {score.return_mean:.1f} ± {error:.1f}")


def pool_of(out, layout, **kitchen):
    """Give an early, a middle and the last checkpoint of self-play runs that are never scored."""
    pool = []
    for seed in POOL_SEEDS:
        settings = {"seed": seed, "steps": SELF_PLAY_STEPS[layout], "keep_checkpoints": "all"}
        run = trained(out / "pool" / f"{layout}-{seed}", "ippo_overcooked_self_play", **settings, **kitchen)
        pool += [f"{run.path}@{run.checkpoints[i]}" for i in (1, 4, -1)]
    return pool


def overcooked(out, layout):
    """Score each policy with the self-play runs of the other seeds, which its training never saw."""
    kitchen = {"env_args": {"layout": layout}, "eval_every": 200_000}
    pool = pool_of(out, layout, **kitchen)
    plain, noisy, fcp = [], [], []
    for seed in SEEDS:
        own = kitchen | {"seed": seed}
        steps = SELF_PLAY_STEPS[layout]
        plain.append(trained(out / f"{layout}-{seed}", "ippo_overcooked_self_play", steps=steps, **own))
        noisy.append(
            trained(out / f"{layout}-noisy-{seed}", "ippo_overcooked_noisy", init_from=plain[-1], **own)
        )
        fcp.append(trained(out / f"{layout}-fcp-{seed}", "ippo_overcooked_fcp", partners=pool, **own))
    returns = np.array(marl.cross_play([*plain, *noisy, *fcp], sample=True).returns)
    unseen = ~np.eye(len(SEEDS), dtype=bool)
    print(returns.round())
    for name, rows in zip(("self-play", "noisy", "FCP"), np.split(returns, 3), strict=True):
        scores = rows[:, : len(SEEDS)].mean(axis=1, where=unseen)
        print(f"{layout}, {name} with unseen partners: {scores.round(1)}, mean {scores.mean():.1f}")


def speed(out):
    """Time short runs after their first two rounds. The pool is eight checkpoints of the first run."""
    for env in ("jaxmarl:overcooked", "fast/overcooked"):
        pool = []
        for name in ("plain", "eight"):
            run = trained(
                out / "speed" / f"{env[:4]}-{name}",
                "ippo_overcooked_self_play",
                env=env,
                env_args={"layout": "coord_ring"},
                env_schedule=None,
                partners=pool,
                steps=16 * 4096,
                checkpoint_every=8192,
                keep_checkpoints="all",
                eval_every=0,
                eval_episodes=1,
            )
            pool = [f"{run.path}@{step}" for step in run.checkpoints[-8:]]
            rates = [row["steps_per_second"] for row in run.metrics() if "steps_per_second" in row][2:]
            print(f"speed on {env}, {name}: {statistics.harmonic_mean(rates):,.0f} steps a second")


def curves(out):
    publish((path for path in out.iterdir() if (path / "run.json").exists()), "partners.json")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for part in sys.argv[2:]:
        overcooked(folder, part) if part in SELF_PLAY_STEPS else globals()[part](folder)
