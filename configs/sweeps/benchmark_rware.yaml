# Benchmark: MAPPO in the tiny warehouse
base: {eval_episodes: 12, batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_rware_tiny_2ag, mappo_rware_tiny_4ag]
seeds: [1, 2, 3]
