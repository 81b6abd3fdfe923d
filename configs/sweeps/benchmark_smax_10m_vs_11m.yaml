# Benchmark: MAPPO on SMAX 10m_vs_11m
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax_10m_vs_11m]
seeds: [1, 2, 3]
