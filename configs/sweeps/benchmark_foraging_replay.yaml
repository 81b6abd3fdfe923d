# Benchmark: IQL, VDN, QMIX and QPLEX on Foraging-8x8-2p-2f-coop, with the same settings
base: {eval_every: 200_000, eval_episodes: 100, batch_splits: 1, workers: 0}
grid:
  config: [qmix_foraging_full]
  algo: [iql, vdn, qmix, qplex]
seeds: [1, 2, 3]
