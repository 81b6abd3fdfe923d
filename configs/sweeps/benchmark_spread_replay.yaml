# Benchmark: IQL, VDN, QMIX and QPLEX on simple_spread, with the same settings
base:
  env: fast/simple_spread
  eval_env: mpe/simple_spread
  eval_episodes: 100
  eval_every: 200_000
  steps: 3_000_000
  num_envs: 200
  rollout_steps: 25
  layers: [128]
  layer_norm: true
  agent_id: true
  batch_size: 16
  steps_per_update: 200
  buffer_episodes: 2000
  lr: 3e-3
  td_lambda: 0.5
  target.tau: 0.05
  obs.standardise: false
  batch_splits: 1
  workers: 0
grid:
  algo: [iql, vdn, qmix, qplex]
seeds: [1, 2, 3]
