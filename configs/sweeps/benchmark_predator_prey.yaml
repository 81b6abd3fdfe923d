# Benchmark: QMIX and Weighted QMIX on predator-prey, with the same settings
base: {eval_every: 50_000, eval_episodes: 100, batch_splits: 1, workers: 0}
grid:
  config: [wqmix_predator_prey]
  algo: [qmix, wqmix]
seeds: [1, 2, 3]
