# Benchmark: IQL, VDN, QMIX and QPLEX on simple_spread, with the same settings
base: {steps: 3_000_000, steps_per_update: 200, agent_id: true, eval_every: 200_000, batch_splits: 1, workers: 0}
grid:
  config: [qmix_spread]
  algo: [iql, vdn, qmix, qplex]
seeds: [1, 2, 3]
