"""Print Stable-Baselines3's steps a second. throughput.py runs this in a venv of its own.

On CartPole the sizes are those that the RL Baselines3 Zoo has tuned, and on Pendulum they are our defaults.
Of one thread and of PyTorch's default, the faster counts.
"""

import sys
import time

import torch
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env


def rate(algo, threads):
    torch.set_num_threads(threads)
    if algo == "ppo":
        steps = 12_800
        model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), n_steps=32, batch_size=256, n_epochs=20)
    elif algo in ("sac", "td3"):
        steps, sizes = 500, {"net_arch": {"pi": [64, 64], "qf": [128, 128]}}
        model = {"sac": SAC, "td3": TD3}[algo](
            "MlpPolicy", "Pendulum-v1", batch_size=128, policy_kwargs=sizes
        )
        model.learn(100)
        model.learning_starts = 0
    else:
        steps, pace = 3072, {"train_freq": 256, "gradient_steps": 128, "learning_starts": 0}
        model = DQN("MlpPolicy", "CartPole-v1", batch_size=64, policy_kwargs={"net_arch": [256, 256]}, **pace)
    model.learn(256)
    start = time.perf_counter()
    model.learn(steps)
    return steps / (time.perf_counter() - start)


if __name__ == "__main__":
    print(max(rate(sys.argv[1], threads) for threads in {1, torch.get_num_threads()}))
