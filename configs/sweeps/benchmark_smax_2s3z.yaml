# Benchmark: seven methods on SMAX 2s3z
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax_2s3z, qmix_smax_2s3z, pqn_smax_2s3z, vdn_smax_2s3z, qplex_smax_2s3z, happo_smax_2s3z, mat_smax_2s3z]
seeds: [1, 2, 3]
