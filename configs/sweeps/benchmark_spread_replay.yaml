# Benchmark: IQL, VDN, QMIX and QPLEX on simple_spread, with the same settings
base: {eval_every: 200_000, batch_splits: 1, workers: 0}
grid:
  config: [qmix_spread]
  algo: [iql, vdn, qmix, qplex]
seeds: [1, 2, 3]
