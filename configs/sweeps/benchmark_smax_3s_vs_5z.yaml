# Benchmark: MAPPO, QMIX and PQN on SMAX 3s_vs_5z
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax_3s_vs_5z, qmix_smax_3s_vs_5z, pqn_smax_3s_vs_5z]
seeds: [1, 2, 3]
