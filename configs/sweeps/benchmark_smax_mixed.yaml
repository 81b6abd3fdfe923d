# Benchmark: MAPPO with attention on two SMAX maps with mixed teams
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax]
  env_args.map: [3s5z_vs_3s6z, smacv2_5_units]
seeds: [1, 2, 3, 4, 5]
