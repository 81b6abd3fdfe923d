# Benchmark: MAPPO on SMAX 5m_vs_6m
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax_5m_vs_6m]
seeds: [1, 2, 3]
