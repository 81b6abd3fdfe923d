# Benchmark: MAPPO, QMIX and PQN on SMAX 3s5z
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax_3s5z, qmix_smax_3s5z, pqn_smax_3s5z]
seeds: [1, 2, 3]
