# Benchmark: HAPPO and MASAC on HalfCheetah
base: {eval_episodes: 4, batch_splits: 1, workers: 0, keep_checkpoints: 1}
grid:
  config: [happo_halfcheetah, masac_halfcheetah]
seeds: [1, 2, 3]
