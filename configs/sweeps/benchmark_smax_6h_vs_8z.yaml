# Benchmark: MAPPO, QMIX and PQN on SMAX 6h_vs_8z
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax_6h_vs_8z, qmix_smax_6h_vs_8z, pqn_smax_6h_vs_8z]
seeds: [1, 2, 3]
