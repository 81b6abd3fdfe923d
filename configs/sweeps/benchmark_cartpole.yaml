# Benchmark: DQN, PPO and IMPALA on CartPole, at their defaults
base: {env: CartPole-v1, steps: 200_000, eval_episodes: 100, workers: 0}
grid:
  algo: [dqn, ppo, impala]
seeds: [1, 2, 3]
