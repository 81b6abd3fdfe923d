# Benchmark: IQL, VDN, QMIX and QPLEX on simple_speaker_listener, with the same settings
base: {steps: 2_000_000, eval_every: 100_000, eval_episodes: 500, batch_splits: 1, workers: 0}
grid:
  config: [qmix_speaker_listener]
  algo: [iql, vdn, qmix, qplex]
seeds: [1, 2, 3]
