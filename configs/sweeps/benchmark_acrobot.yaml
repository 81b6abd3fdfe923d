# Benchmark: DQN, PPO and IMPALA on Acrobot, at their defaults
base: {env: Acrobot-v1, steps: 300_000, eval_episodes: 100, workers: 0}
grid:
  algo: [dqn, ppo, impala]
seeds: [1, 2, 3]
