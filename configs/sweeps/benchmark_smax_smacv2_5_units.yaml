# Benchmark: MAPPO on SMAX smacv2_5_units, without and with attention
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [mappo_smax_smacv2_5_units, mappo_attention_smax_smacv2_5_units]
seeds: [1, 2, 3]
