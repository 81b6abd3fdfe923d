# Benchmark: MAPPO with attention on SMAX smacv2_10_units
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1, env_args: {map: smacv2_10_units}, steps: 2_000_000, eval_every: 400_000}
grid:
  config: [mappo_smax]
seeds: [1, 2, 3, 4, 5]
