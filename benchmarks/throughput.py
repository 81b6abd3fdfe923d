"""Steps a second in whole runs, with the network, batch and update rate of a peer. Run it on an idle machine.

python benchmarks/throughput.py             every workload
python benchmarks/throughput.py ppo dqn     those whose names contain one of these words

Stable-Baselines3 is installed into a venv of its own, and takes turns with our runs.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from collection import bare_rate
from update import product_rate

import marl

HERE = Path(__file__).parent
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
SB3 = ("stable-baselines3==2.9.2", "torch==2.13.0")
QMIX = "algo=qmix batch_size=32 hidden_size=64 layer_norm=false td_lambda=0 target.every=200"
TWIN = (
    f"{QMIX} env=fast/simple_spread steps=312000 steps_per_update=208 warmup_steps=10000 "
    "mixer_args.hypernet=128 num_envs=208 rollout_steps=25 log_every=5200"
)
MAPPO = (
    "algo=mappo env=mpe/simple_spread steps=30000 num_envs=10 rollout_steps=25 hidden_size=128 "
    "activation=relu epochs=4 minibatches=1"
)
PPO = (
    "algo=ppo env=CartPole-v1 steps=51200 num_envs=8 rollout_steps=32 hidden_size=64 epochs=20 minibatches=1"
)
SMAX = (
    "algo=mappo env=fast/smax steps=98304 num_envs=128 rollout_steps=128 hidden_size=128 layers=[128,128] "
    f"activation=relu epochs=4 minibatches=4 log_every=16384 critic={HERE / 'large_critic.py'}:LargeCritic"
)
PENDULUM = (
    "env=Pendulum-v1 steps=6000 num_envs=10 rollout_steps=10 steps_per_update=1 n_step=1 warmup_steps=200"
)
WORKLOADS = {
    "qmix, simple_spread": f"{QMIX} env=mpe/simple_spread steps=30000 steps_per_update=25 num_envs=20 "
    "rollout_steps=25",
    "mappo, simple_spread": MAPPO,
    "mappo, simple_spread, with a lag": f"{MAPPO} lag=1 workers=0 batch_splits=1",
    "qmix, twin": TWIN,
    "qmix, twin, XLA": f"{TWIN} kernels=xla",
    "ppo, CartPole": PPO,
    "ppo, CartPole, with a lag": f"{PPO} lag=1",
    "dqn, CartPole": "algo=dqn env=CartPole-v1 steps=20480 num_envs=16 rollout_steps=16 hidden_size=256 "
    "batch_size=64 steps_per_update=2 n_step=1 double_q=false",
    "mappo, SMAX 2s3z": SMAX,
    "sac, Pendulum": f"algo=sac {PENDULUM}",
    "td3, Pendulum": f"algo=td3 {PENDULUM}",
}
# These runs are too short for `kernels: auto` to compile them, as it would from 20,000 updates up.
WORKLOADS |= {
    name.replace(",", ", XLA,", 1): f"{settings} kernels=xla threads=1"
    for name, settings in WORKLOADS.items()
    if name.endswith(("CartPole", "Pendulum"))
}


def ours(settings):
    """Steps a second after the first update, and the seconds from the command to that update."""
    flags = [f"--set={word}" for word in (*settings.split(), "eval_every=0", "eval_episodes=1")]
    with tempfile.TemporaryDirectory() as out:
        metrics, start, first = Path(out, "metrics.jsonl"), time.perf_counter(), None
        process = subprocess.Popen([sys.executable, "-m", "marl", "train", "--out", out, *flags], **QUIET)
        while first is None and process.poll() is None:
            time.sleep(0.05)
            if metrics.exists() and '"loss"' in metrics.read_text():
                first = time.perf_counter() - start
        if process.wait():
            sys.exit(f"This run failed: {settings}")
        rows = [row for row in marl.Run(out).metrics() if "loss" in row]
    return (rows[-1]["step"] - rows[0]["step"]) / (rows[-1]["seconds"] - rows[0]["seconds"]), first


def stable_baselines(algo, venv):
    python = venv / "bin" / "python"
    if not list(venv.glob("lib/*/site-packages/stable_baselines3")):
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", *SB3], check=True, **QUIET)
    return float(subprocess.check_output([python, HERE / "sb3.py", algo]))


def spread(values):
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sb3-venv", type=Path, default=HERE.parent / ".venv-sb3")
    arguments = parser.parse_args()
    print("| Workload | Steps/s | First update | Stable-Baselines3 | One bare env | Product rate |")
    print("|---|---|---|---|---|---|")
    for name, settings in WORKLOADS.items():
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        runs, peer = [], []
        for _ in range(arguments.repeats):
            runs.append(ours(settings))
            if name.endswith(("CartPole", "Pendulum")):
                peer.append(stable_baselines(name.split(",")[0], arguments.sb3_venv))
        rates, firsts = zip(*runs, strict=True)
        print(
            f"| {name} | {spread(rates)} | {statistics.median(firsts):.1f} s "
            f"| {spread(peer) if peer else ''} | {bare_rate():,.0f} steps/s "
            f"| {product_rate() / 1e9:.0f} GFLOP/s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
