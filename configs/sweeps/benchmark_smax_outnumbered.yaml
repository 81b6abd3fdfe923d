# Benchmark: MAPPO with attention on the SMAX maps of outnumbered marines
base: {batch_splits: 1, workers: 0, keep_checkpoints: 1, critic_args: {alone: 0.1}}
grid:
  config: [mappo_smax]
  env_args.map: [5m_vs_6m, 10m_vs_11m]
seeds: [1, 2, 3, 4, 5]
