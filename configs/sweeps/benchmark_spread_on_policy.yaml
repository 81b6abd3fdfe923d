# Benchmark: PQN and MAPPO on simple_spread
base: {steps: 3_000_000, eval_every: 200_000, eval_episodes: 100, batch_splits: 1, workers: 0}
grid:
  config: [pqn_spread, mappo_spread]
seeds: [1, 2, 3]
