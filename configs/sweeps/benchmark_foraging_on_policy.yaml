# Benchmark: PQN and MAPPO on Foraging-8x8-2p-2f-coop
base: {steps: 8_000_000, eval_every: 400_000, eval_episodes: 100, batch_splits: 1, workers: 0}
grid:
  config: [pqn_foraging_full, mappo_foraging_full]
seeds: [1, 2, 3]
